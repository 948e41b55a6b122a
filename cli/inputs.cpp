#include "cli/inputs.h"

#include "cli/output.h"

namespace unspool::cli {

Option debug_dir_option(DebugSearch& debug) {
  return {.names = "--debug-dir",
          .target = &debug.roots,
          .help = "Look for debug files here, not in /usr/lib/debug",
          .value_name = "DIR",
          .is_directory = true};
}

std::vector<Option> TableOptions::debug_options() {
  return {{"--debug-file", &debug.file, "The binary's separate debug file", "FILE"},
          debug_dir_option(debug)};
}

std::vector<Option> TableOptions::all_options() {
  return std::vector<Option>{
             {"--repair", &repair, "Replace wrong rows, and derive rows for code that has none"},
             {"--registers",
              &registers,
              "Track the frame pointer, or every callee-saved register",
              "",
              {"frame", "all"}}} +
         debug_options();
}

TableInput::TableInput(const File& file, const TableOptions& options)
    : binary_(has_sidecar_magic(file.bytes) ? nullptr
                                            : std::make_unique<Binary>(file, options.debug)),
      compiled_(binary_ ? compile(*binary_, options.compile()) : Compiled{Sidecar(file), {}}) {}

std::vector<std::string> TableInput::warnings() const { return describe_damage(compiled_.damage); }

TableInput open_table(const std::string& path, const TableOptions& options) {
  TableInput input = in_context(path, [&] { return TableInput(open_input(path), options); });
  for (const std::string& warning : input.warnings())
    print_warning(fmt::format("{}: {}", path, warning));
  return input;
}

Binary open_binary(const File& file, const DebugSearch& debug, Accept accept) {
  if (has_sidecar_magic(file.bytes)) fail("is a sidecar; pass the ELF file that it was made from");
  return Binary(file, debug, accept);
}

std::vector<std::string> describe_damage(const std::vector<Damage>& damage) {
  constexpr size_t kMostToList = 20;
  std::vector<std::string> lines;
  for (const Damage& each : damage | std::views::take(kMostToList)) lines.push_back(each.reason);
  if (damage.size() > kMostToList)
    lines.push_back(fmt::format("and {} more", damage.size() - kMostToList));
  return lines;
}

std::vector<Option> operator+(std::vector<Option> first, const std::vector<Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace unspool::cli
