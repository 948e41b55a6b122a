#include "cli/stacks.h"

#include <filesystem>

#include "cli/output.h"

namespace unspool::cli {
namespace {

constexpr size_t kWriteSize = 256 << 10;

// Any binary may turn out to be one that the stacks pass through.
void refuse_to_overwrite_binary(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  if (has_elf_magic(in_context(path, [&] { return map_file(path); }).bytes))
    fail("cannot write {}: it is a binary", path);
}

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
                         StackSummary::Origin origin, const std::string& path)
    : format_(format == "json" ? Format::json
                               : (format == "folded" ? Format::folded : Format::text)),
      summary_(origin, !options.no_repair) {
  if (!path.empty() && path == options.flame_graph) fail("{} is named for two outputs", path);
  refuse_to_overwrite_binary(path);
  refuse_to_overwrite_binary(options.flame_graph);
  if (!path.empty()) file_.emplace(path);
  if (!options.flame_graph.empty()) flame_graph_.emplace(options.flame_graph);
}

void StackOutput::flush(size_t if_at_least) {
  if (buffer_.size() < if_at_least) return;
  file_ ? file_->write(bytes_of(buffer_)) : print(buffer_);
  buffer_.clear();
}

void StackOutput::add(const Stack& stack) {
  summary_.add(stack);
  if (format_ == Format::folded || flame_graph_) tree_.add(stack);
  if (format_ == Format::json) formatter_.add_json(stack, buffer_);
  if (format_ == Format::text) formatter_.add_text(stack, buffer_);
  flush(kWriteSize);
}

void StackOutput::finish(const Modules& modules, std::string_view title, uint64_t lost_samples) {
  if (format_ == Format::folded) {
    tree_.write_folded([&](std::string_view line) {
      buffer_ += line;
      flush(kWriteSize);
    });
  }
  flush(0);
  file_ ? file_->commit() : flush_output();
  if (flame_graph_) {
    flame_graph_->write(bytes_of(as_flame_graph(tree_, title)));
    flame_graph_->commit();
  }
  for (const std::string& warning : modules.finish()) print_warning(warning);
  std::fputs(summary_.text(lost_samples).c_str(), stderr);
}

}  // namespace unspool::cli
