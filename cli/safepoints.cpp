#include "report/tables/safepoints.h"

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
  if (options.addresses.empty()) {
    print_records(*arch, map, map.records, symbols, format == "json", print);
    return Exit::ok;
  }
  const auto print_at = [&](Address address) {
    const auto found = std::ranges::equal_range(map.records, address, {}, &MapRecord::address);
    print_records(*arch, map, found, symbols, format == "json", print);
    if (found.empty()) print_warning(fmt::format("{}: no record at {:#x}", options.input, address));
  };
  return for_each_address(options.addresses, {options.input, symbols}, print_at, flush_output);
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
