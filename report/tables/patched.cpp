#include "report/tables/patched.h"

#include "base/json.h"
#include "base/text.h"

namespace unspool {
namespace {

uint64_t size_after(const File& input, const Patched& patched) {
  return patched.contents ? patched.contents->size() : input.bytes.size();
}

void write_left(Json& json, const Left& left) {
  json.attribute("verdict", left.is_wrong ? "wrong" : "no-cfi");
  json.attribute("address", hex(left.address));
  json.attribute("function", left.function.empty() ? nullptr : json_text(demangled(left.function)));
  if (!left.member.empty()) json.attribute("member", json_text(left.member));
  if (!left.section.empty()) json.attribute("section", json_text(left.section));
}

std::string describe(const Left& left) {
  std::string place = left.section.empty() ? "" : left.section + "+";
  if (!left.member.empty()) place = fmt::format("{}:{}", left.member, place);
  place += hex(left.address);
  if (!left.function.empty()) place += " in " + demangled(left.function);
  return fmt::format("  left {} at {}\n", left.is_wrong ? "wrong" : "without rows",
                     printable(place));
}

}  // namespace

std::string as_json(const File& input, const std::string& output, const Patched& patched) {
  return json_line([&](Json& json) {
    json.attribute("file", json_text(input.path));
    json.attribute("output", json_text(output));
    json.attribute("repaired_functions", patched.repaired_functions);
    json.attribute("added_functions", patched.added_functions);
    json.attribute("left", patched.left.size());
    json.attribute("changed", patched.contents.has_value());
    json.attribute("bytes_before", input.bytes.size());
    json.attribute("bytes", size_after(input, patched));
    if (patched.sframe) {
      json.attribute("sframe_rows", patched.sframe->rows);
      json.attribute("sframe_omitted_rows", patched.sframe->omitted_rows);
    }
    json.attributeArray("left_functions", [&] {
      for (const Left& left : patched.left) json.object([&] { write_left(json, left); });
    });
  });
}

std::string as_text(const File& input, const std::string& output, const Patched& patched) {
  constexpr size_t kMostToList = 10;
  std::string text = printable(output) + ": ";
  if (patched.contents) {
    text += fmt::format("repaired {}, and gave rows to {} more; {}",
                        counted(patched.repaired_functions, "function"), patched.added_functions,
                        counted(patched.contents->size(), "byte"));
    if (patched.contents->size() > input.bytes.size())
      text += fmt::format(", up from {}", counted(input.bytes.size(), "byte"));
  } else {
    text += patched.left.empty() ? "nothing to repair" : "nothing that can be repaired";
  }
  text += "\n";
  if (patched.sframe) {
    text += fmt::format("  .sframe has {}, and cannot hold {}\n",
                        counted(patched.sframe->rows, "row"), patched.sframe->omitted_rows);
  }
  std::vector<const Left*> worst_first;
  for (const Left& left : patched.left) worst_first.push_back(&left);
  std::ranges::stable_partition(worst_first, &Left::is_wrong);
  for (const Left* left : worst_first | std::views::take(kMostToList)) text += describe(*left);
  if (worst_first.size() > kMostToList) {
    text += fmt::format("  and {} more, which `unspool check` explains\n",
                        worst_first.size() - kMostToList);
  }
  return text;
}

}  // namespace unspool
