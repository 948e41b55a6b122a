#include "cli/stacks.h"

#include "cli/output.h"

namespace unspool::cli {
namespace {

constexpr size_t kWriteSize = 256 << 10;

}  // namespace

std::vector<Option> StackOptions::options() {
  return {{"-o,--output", &output, "Write the stacks here, and not to standard output", "OUT"},
{"--flamegraph", &flame_graph, "Also write an interactive flame graph", "OUT.svg"},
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
                         StackSummary::Origin origin)
    : format_(format == "json" ? Format::json
                               : (format == "folded" ? Format::folded : Format::text)),
      file_(options.output),
      summary_(origin, !options.no_repair) {
  if (!options.flame_graph.empty()) flame_graph_.emplace(options.flame_graph);
}

void StackOutput::flush(size_t if_at_least) {
  if (buffer_.size() < if_at_least) return;
  file_.write(bytes_of(buffer_));
  buffer_.clear();
}

void StackOutput::add(const Stack& stack) {
  summary_.add(stack);
  const bool is_in_profile = stack.event == nullptr || stack.event->is_in_profile;
  if (is_in_profile && (format_ == Format::folded || flame_graph_)) tree_.add(stack);
  if (format_ == Format::json) formatter_.add_json(stack, buffer_);
  if (format_ == Format::text) formatter_.add_text(stack, buffer_);
  flush(kWriteSize);
}

void StackOutput::finish(const Modules& modules, std::string_view title, const SamplingReport& report) {
  if (format_ == Format::folded) {
    tree_.write_folded([&](std::string_view line) {
      buffer_ += line;
      flush(kWriteSize);
    });
  }
  flush(0);
  file_.commit();
  if (flame_graph_) {
    flame_graph_->write(bytes_of(as_flame_graph(tree_, title)));
    flame_graph_->commit();
  }
  for (const std::string& warning : modules.finish()) print_warning(warning);
  if (format_ == Format::folded || flame_graph_) std::fputs(describe_events(report).c_str(), stderr);
  std::fputs(summary_.text(report).c_str(), stderr);
}

}  // namespace unspool::cli
