#include "cli/stacks.h"

#include "cli/inputs.h"
#include "cli/output.h"

namespace unspool::cli {

// In the order of StackFormat.
std::vector<std::string> StackOptions::formats() {
  return {"text", "json", "perf-script", "folded", "top", "pprof"};
}

std::vector<Option> StackOptions::options() {
  return {
      {"-o,--output", &writer.output, "Write the stacks here, and not to standard output", "OUT"},
      {"--flamegraph", &writer.flame_graph, "Also write an interactive flame graph", "OUT.svg"},
      {"--group-by",
       &grouping,
       "Put the name of its process or thread above each folded stack",
       "WHAT",
       {"none", "process", "thread"}},
      {"--limit", &limit, "The most rows for --format top; the default is 40", "N"},
      {"--no-inline", &no_inline, "Leave out inlined functions"},
      {"--store", &modules.tables.store, "Keep tables here by build id, and reuse them", "DIR"},
      {"--no-repair", &no_repair, "Take each binary's rows as they are"},
      debug_dir_option(modules.debug)};
}

WriterOptions StackOptions::writing(const std::string& format) const {
  WriterOptions result = writer;
  const std::vector<std::string> names = formats();
  result.format = static_cast<StackFormat>(std::ranges::find(names, format) - names.begin());
  if (grouping == "process") result.grouping = Grouping::process;
  if (grouping == "thread") result.grouping = Grouping::thread;
  result.most_rows = limit.value_or(result.most_rows);
  result.repairs = !no_repair;
  return result;
}

ModuleOptions StackOptions::finding(const std::string& format, TablePolicy::Repair repair) const {
  ModuleOptions result = modules;
  result.tables.repair = no_repair ? TablePolicy::Repair::never : repair;
  result.search.asks_debuginfod = true;
  result.detail = {.lines = shows_lines(writing(format).format), .inlined = !no_inline};
  return result;
}

void finish_stacks(StackWriter& writer, const Modules& modules, std::string_view title,
                   const SamplingReport& report) {
  const std::string summary = writer.finish(title, report);
  for (const std::string& warning : modules.finish()) print_warning(warning);
  print_aside(summary);
}

}  // namespace unspool::cli
