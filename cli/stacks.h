// What `unwind` and `record` do with stacks.
#pragma once

#include "cli/command.h"
#include "report/stacks/writer.h"
#include "walker/modules/modules.h"

namespace unspool::cli {

struct StackOptions {
  ModuleOptions modules;
  WriterOptions writer;
  std::string grouping = "none";
  std::optional<uint64_t> limit;
  bool no_repair = false;
  bool no_inline = false;

  static std::vector<std::string> formats();
  std::vector<Option> options();
  WriterOptions writing(const std::string& format) const;
  ModuleOptions finding(const std::string& format, TablePolicy::Repair repair) const;
};

// Commits the outputs, and then prints the warnings and the summary.
void finish_stacks(StackWriter& writer, const Modules& modules, std::string_view title,
                   const SamplingReport& report);

}  // namespace unspool::cli
