// What `unwind` and `record` do with stacks.
#pragma once

#include "base/output_file.h"
#include "cli/command.h"
#include "report/stacks/call_tree.h"
#include "report/stacks/summary.h"
#include "report/stacks/listing.h"
#include "walker/modules/modules.h"

namespace unspool::cli {

struct StackOptions {
  ModuleOptions modules;
  std::string output = "-";
  std::string flame_graph;
  bool no_repair = false;

  std::vector<Option> options();
  ModuleOptions with_repair(TablePolicy::Repair repair) const;
};

class StackOutput {
 public:
  // Throws at once if a file cannot be written.
  StackOutput(const StackOptions& options, const std::string& format, StackSummary::Origin origin);

  bool takes_standard_output() const { return file_.is_standard_output(); }
  bool shows_every_event() const { return format_ != Format::folded; }
  void add(const Stack& stack);

  // Writes what waits for the last stack, and then the warnings and the summary.
  void finish(const Modules& modules, std::string_view title, const SamplingReport& report);

 private:
  void flush(size_t if_at_least);

  enum class Format : uint8_t { text, json, folded } format_;
  OutputFile file_;
  std::optional<OutputFile> flame_graph_;
  StackFormatter formatter_;
  CallTree tree_;
  StackSummary summary_;
  std::string buffer_;
};

}  // namespace unspool::cli
