#include "cli/stacks.h"

#include "cli/output.h"

namespace unspool::cli {
namespace {

constexpr size_t kWriteSize = 256 << 10;

}  // namespace

std::vector<Option> StackOptions::options() {
  return {{"--flamegraph", &flame_graph, "Also write an interactive flame graph", "OUT.svg"},
          {"--store", &modules.tables.store, "Keep tables here by build id, and reuse them", "DIR"},
          {"--no-repair", &no_repair, "Take each binary's rows as they are"},
          {"--debug-dir", &modules.debug.roots, "Look for debug files here, not in /usr/lib/debug",
           "DIR"}};
}

ModuleOptions StackOptions::with_repair(TablePolicy::Repair repair) const {
  ModuleOptions result = modules;
  result.tables.repair = no_repair ? TablePolicy::Repair::never : repair;
  return result;
}

StackOutput::StackOutput(const StackOptions& options, const std::string& format,
                         StackSummary::Origin origin, Writer write)
    : format_(format == "json" ? Format::json
                               : (format == "folded" ? Format::folded : Format::text)),
      flame_graph_(options.flame_graph),
      write_(std::move(write)),
      summary_(origin, !options.no_repair) {}

void StackOutput::add(const Stack& stack) {
  summary_.add(stack);
  if (format_ == Format::folded || !flame_graph_.empty()) tree_.add(stack);
  if (format_ == Format::json) formatter_.add_json(stack, buffer_);
  if (format_ == Format::text) formatter_.add_text(stack, buffer_);
  if (buffer_.size() < kWriteSize) return;
  write_(buffer_);
  buffer_.clear();
}

void StackOutput::finish(const Modules& modules, std::string_view title, uint64_t lost_samples) {
  if (format_ == Format::folded) {
    tree_.write_folded([&](std::string_view line) {
      if ((buffer_ += line).size() < kWriteSize) return;
      write_(buffer_);
      buffer_.clear();
    });
  }
  write_(buffer_);
  flush_output();
  if (!flame_graph_.empty()) write_atomically(flame_graph_, bytes_of(as_flame_graph(tree_, title)));
  for (const std::string& warning : modules.finish()) print_warning(warning);
  std::fputs(summary_.text(lost_samples).c_str(), stderr);
}

}  // namespace unspool::cli
