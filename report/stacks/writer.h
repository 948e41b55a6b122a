// Takes stacks one at a time, and writes them in a format, and perhaps as a flame graph too.
#pragma once

#include "base/output_file.h"
#include "report/stacks/call_tree.h"
#include "report/stacks/listing.h"
#include "report/stacks/pprof.h"
#include "report/stacks/summary.h"

namespace unspool {

enum class StackFormat : uint8_t { text, json, perf_script, folded, top, pprof };

// The other formats are profiles, which add up the samples of one event.
bool shows_every_event(StackFormat format);
bool shows_lines(StackFormat format);

struct WriterOptions {
  StackFormat format = StackFormat::text;
  std::string output = "-";
  std::string flame_graph{};
  Grouping grouping = Grouping::none;
  size_t most_rows = 40;
  bool repairs = true;  // whether the walk does, which the advice depends on
};

class StackWriter {
 public:
  // Throws at once if a file cannot be written.
  StackWriter(const WriterOptions& options, StackSummary::Origin origin);

  bool takes_standard_output() const { return file_.is_standard_output(); }
  void add(const Stack& stack);

  // The places of the stacks so far have to last until this is called, or to the end.
  void forget_places();

  // Writes what waits for the last stack. Returns the summary, which is for the terminal.
  std::string finish(std::string_view title, const SamplingReport& report);

 private:
  void flush(size_t if_at_least);

  WriterOptions options_;
  OutputFile file_;
  std::optional<OutputFile> flame_graph_;
  StackListing listing_;
  CallTree tree_;
  PprofProfile pprof_;
  StackSummary summary_;
  std::string buffer_;
};

}  // namespace unspool
