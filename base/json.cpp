#include "base/json.h"

namespace unspool {

std::string json_line(FunctionRef<void(Json&)> write_fields) {
  std::string line;
  llvm::raw_string_ostream stream(line);
  Json json(stream);
  json.object([&] { write_fields(json); });
  return line + '\n';
}

llvm::json::Value json_text(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

}  // namespace unspool
