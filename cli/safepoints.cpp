#include <fmt/compile.h>

#include "cli/addresses.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "compiler/safepoint_table.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string input;
  std::vector<std::string> addresses;
  TableOptions table;
};

// Only a patchpoint lists the registers that are live after it.
std::string_view kind_of(const StackMap& map, const MapRecord& record) {
  if (record.is_statepoint) return "statepoint";
  return map.lists[record.live_outs].empty() ? "stackmap" : "patchpoint";
}

// Records are many, and share their functions, root sets and lists, so each of those is put into
// words once.
class RecordPrinter {
 public:
  RecordPrinter(const Arch& arch, const StackMap& map, const Binary* binary, bool json)
      : arch_(arch),
        map_(map),
        binary_(binary),
        json_(json),
        root_sets_(map.root_sets.size()),
        lists_(map.lists.size()) {}

  void print_record(const MapRecord& record) {
    constexpr size_t kBufferSize = 1 << 16;
    if (function_ != std::pair(record.function, record.frame_size)) describe_function(record);
    json_ ? add_json(record) : add_text(record);
    if (buffer_.size() > kBufferSize) flush();
  }

  void flush() {
    print({buffer_.data(), buffer_.size()});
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
    const Symbol* symbol = binary_ == nullptr ? nullptr : binary_->function_at(record.function);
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
    for (const auto& item : items)
      text += (text.empty() ? "" : (json_ ? "," : ", ")) + describe(item);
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
  const Binary* binary_;
  bool json_;
  std::vector<std::string> root_sets_;
  std::vector<std::string> lists_;
  std::optional<std::pair<Address, uint64_t>> function_;  // its start and frame size
  std::string function_text_;
  fmt::memory_buffer buffer_;
};

Exit run(const Options& options, const std::string& format) {
  std::optional<Binary> binary;
  const Arch* arch = nullptr;
  const StackMap map = in_context(options.input, [&] {
    const File file = open_input(options.input);
    if (has_sidecar_magic(file.bytes)) {
      const Sidecar sidecar(file);
      arch = &sidecar.arch();
      return decode_safepoints(sidecar);
    }
    arch = &binary.emplace(file, options.table.debug).arch();
    return read_stack_map(*binary);
  });
  if (map.records.empty())
    print_warning(
        options.input +
        ": no stack maps; --gc-sections drops .llvm_stackmaps unless a linker script keeps it");

  const Binary* symbols = binary ? &*binary : nullptr;
  RecordPrinter printer(*arch, map, symbols, format == "json");
  if (options.addresses.empty()) {
    for (const MapRecord& record : map.records) printer.print_record(record);
    printer.flush();
    return Exit::ok;
  }
  const auto print_at = [&](Address address) {
    const auto found = std::ranges::equal_range(map.records, address, {}, &MapRecord::address);
    for (const MapRecord& record : found) printer.print_record(record);
    if (!found.empty()) return;
    printer.flush();
    print_warning(fmt::format("{}: no record at {:#x}", options.input, address));
  };
  return for_each_address(options.addresses, symbols, print_at, [&] { printer.flush(); });
}

}  // namespace

Command safepoints_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "safepoints",
      .summary = "Print where the GC roots are at each safepoint of LLVM's stack maps",
      .example = "unspool safepoints build/program main+0x15",
      .options =
          std::vector<Option>{
              {"INPUT", &options->input, "A binary or a sidecar", "", {}, true},
              {"ADDRESS", &options->addresses,
               "A return address, in hexadecimal or as symbol+offset; with none, every record"}} +
          options->table.debug_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
