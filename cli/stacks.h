// What `unwind` and `record` do with stacks.
#pragma once

#include "cli/command.h"
#include "report/call_tree.h"
#include "report/stack_summary.h"
#include "report/stacks.h"
#include "walker/modules.h"

namespace unspool::cli {

struct StackOptions {
  ModuleOptions modules;
  std::string flame_graph;
  bool no_repair = false;

  std::vector<Option> options();
  ModuleOptions with_repair(TablePolicy::Repair repair) const;
};

class StackOutput {
 public:
  using Writer = std::function<void(std::string_view)>;
  StackOutput(const StackOptions& options, const std::string& format, StackSummary::Origin origin,
              Writer write);

  void add(const Stack& stack);

  // Writes what waits for the last stack, and then the warnings and the summary.
  void finish(const Modules& modules, std::string_view title, uint64_t lost_samples);

 private:
  enum class Format : uint8_t { text, json, folded } format_;
  std::string flame_graph_;
  Writer write_;
  StackFormatter formatter_;
  CallTree tree_;
  StackSummary summary_;
  std::string buffer_;
};

}  // namespace unspool::cli
