#include "base/json.h"

namespace unspool {

std::string json_line(FunctionRef<void(Json&)> write_fields) {
  std::string line;
  llvm::raw_string_ostream stream(line);
  Json json(stream);
  json.object([&] { write_fields(json); });
  return line + '\n';
}

void write_input(Json& json, const std::string& path, const std::string& member) {
  json.attribute("file", json_text(path));
  if (!member.empty()) json.attribute("member", json_text(member));
}

llvm::json::Value json_text(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

}  // namespace unspool
