#include "report/tables/arch.h"

#include <fmt/ranges.h>

#include "cli/command.h"
#include "cli/output.h"

namespace unspool::cli {
namespace {

Exit run(const std::string& name, const std::string& format) {
  const Arch* wanted = find_arch(name);
  if (!name.empty() && wanted == nullptr) {
    std::vector<std::string_view> known;
    for (const Arch* arch : all_archs()) known.push_back(arch->name);
    fail("unknown architecture \"{}\"; known are {}", name, fmt::to_string(fmt::join(known, ", ")));
  }
  for (const Arch* arch : all_archs()) {
    if (wanted != nullptr && arch != wanted) continue;
    print(format == "json" ? as_json(*arch) : as_text(*arch));
  }
  return Exit::ok;
}

}  // namespace

Command arch_command() {
  const auto name = std::make_shared<std::string>();
  return {
      .name = "arch",
      .summary = "Print what unspool knows about an architecture",
      .example = "unspool arch armv7l",
      .options = {{"NAME", name.get(), "Its name here or in `uname -m`; the default is all"}},
      .run = [name](const std::string& format) { return run(*name, format); },
  };
}

}  // namespace unspool::cli
