#include "report/tables/safepoints.h"

#include <fmt/compile.h>

#include <unordered_map>

#include "base/json.h"
#include "base/text.h"

namespace unspool {
namespace {

// Only a patchpoint lists the registers that are live after it.
std::string_view kind_of(const StackMap& map, const MapRecord& record) {
  if (record.is_statepoint) return "statepoint";
  return map.lists[record.live_outs].empty() ? "stackmap" : "patchpoint";
}

// Records are many, and share their functions, root sets and lists, so each of those is put into
// words once.
class RecordPrinter {
 public:
  RecordPrinter(const Arch& arch, const StackMap& map, const Program* program, bool json, Sink sink)
      : arch_(arch), map_(map), program_(program), json_(json), sink_(std::move(sink)) {}

  void print_record(const MapRecord& record) {
    constexpr size_t kBufferSize = 1 << 16;
    if (function_ != std::pair(record.function, record.frame_size)) describe_function(record);
    if (json_) {
      add_json(record);
    } else {
      add_text(record);
    }
    if (buffer_.size() > kBufferSize) flush();
  }

  void flush() {
    sink_({buffer_.data(), buffer_.size()});
    buffer_.clear();
  }

 private:
  void add(const auto&... parts) { (buffer_.append(std::string_view(parts)), ...); }
  void add_hex(uint64_t number) {
    fmt::format_to(fmt::appender(buffer_), FMT_COMPILE("0x{:x}"), number);
  }

  void add_json(const MapRecord& record) {
    add(R"({"address":")");
    add_hex(record.address);
    add(R"(","id":")");
    add_hex(record.id);
    add(R"(","kind":")", kind_of(map_, record), "\",", function_text_, R"(,"roots":[)",
        roots_text(record.roots), R"(],"deopt":[)");
    if (!record.is_statepoint) add(R"(],"locations":[)");
    add(list_text(record.values));
    if (!record.is_statepoint) add(R"(],"live_outs":[)", list_text(record.live_outs));
    add("]}\n");
  }

  void add_text(const MapRecord& record) {
    const auto add_list = [&](std::string_view label, const std::string& text) {
      if (!text.empty()) add("  ", label, ": ", text);
    };
    add_hex(record.address);
    add("  ", function_text_, "  ", kind_of(map_, record), " ");
    add_hex(record.id);
    const std::string& roots = roots_text(record.roots);
    if (record.is_statepoint) add(roots.empty() ? "  no roots" : "  roots: ", roots);
    add_list(record.is_statepoint ? "deopt" : "values", list_text(record.values));
    add_list("live out", list_text(record.live_outs));
    add("\n");
  }

  void describe_function(const MapRecord& record) {
    function_ = {record.function, record.frame_size};
    const Symbol* symbol = program_ == nullptr ? nullptr : program_->function_at(record.function);
    const bool is_dynamic = record.frame_size == MapRecord::kDynamicFrame;
    if (json_) {
      const std::string object = json_line([&](Json& json) {
        json.attribute("function", symbol == nullptr ? nullptr : json_text(symbol->name));
        json.attribute("function_start", hex(record.function));
        json.attribute("frame_size", is_dynamic ? nullptr : llvm::json::Value(record.frame_size));
      });
      function_text_ = object.substr(1, object.size() - std::size("}\n"));
    } else {
      function_text_ =
          fmt::format("{}  frame={}",
                      symbol == nullptr ? hex(record.function) : printable(demangled(symbol->name)),
                      is_dynamic ? "dynamic" : std::to_string(record.frame_size));
    }
  }

  std::string value_text(const MapValue& value) const {
    const std::string text = to_string(arch_, value);
    return json_ && value.kind != MapValue::Kind::constant ? '"' + text + '"' : text;
  }

  std::string root_text(const MapRoot& root) const {
    const std::string base = value_text(root.base);
    const std::string derived = root.base == root.derived ? base : value_text(root.derived);
    if (!json_) return root.base == root.derived ? base : derived + " from " + base;
    const unsigned size = root.derived.size;
    return fmt::format(R"({{"base":{},"derived":{}{}}})", base, derived,
                       size == arch_.word_size ? "" : fmt::format(R"(,"size":{})", size));
  }

  const std::string& joined(std::string& text, const auto& items, const auto& describe) const {
    if (!text.empty()) return text;
    const char* separator = json_ ? "," : ", ";
    for (const auto& item : items) text += (text.empty() ? "" : separator) + describe(item);
    return text;
  }

  const std::string& roots_text(uint32_t id) {
    return joined(root_sets_[id], map_.root_sets[id], [&](auto& root) { return root_text(root); });
  }

  const std::string& list_text(uint32_t id) {
    return joined(lists_[id], map_.lists[id], [&](auto& value) { return value_text(value); });
  }

  const Arch& arch_;
  const StackMap& map_;
  const Program* program_;
  bool json_;
  Sink sink_;
  std::unordered_map<uint32_t, std::string> root_sets_;
  std::unordered_map<uint32_t, std::string> lists_;
  std::optional<std::pair<Address, uint64_t>> function_;  // its start and frame size
  std::string function_text_;
  fmt::memory_buffer buffer_;
};

}  // namespace

void print_records(const Arch& arch, const StackMap& map, std::span<const MapRecord> records,
                   const Program* program, bool json, const Sink& sink) {
  RecordPrinter printer(arch, map, program, json, sink);
  for (const MapRecord& record : records) printer.print_record(record);
  printer.flush();
}

}  // namespace unspool
