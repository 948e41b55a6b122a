#include "report/stacks/writer.h"

#include <unistd.h>

namespace unspool {
namespace {

constexpr size_t kWriteSize = 256 << 10;

}  // namespace

bool shows_every_event(StackFormat format) {
  return format == StackFormat::text || format == StackFormat::json;
}

bool shows_lines(StackFormat format) {
  return shows_every_event(format) || format == StackFormat::pprof;
}

StackWriter::StackWriter(const WriterOptions& options, StackSummary::Origin origin)
    : options_(options),
      file_(options.output),
      tree_(options.grouping),
      summary_(origin, options.repairs) {
  if (options.format == StackFormat::pprof && takes_standard_output() && isatty(STDOUT_FILENO) != 0)
    fail("a pprof profile is not text; write it to a file with -o");
  if (!options.flame_graph.empty()) flame_graph_.emplace(options.flame_graph);
}

void StackWriter::flush(size_t if_at_least) {
  if (buffer_.size() < if_at_least) return;
  file_.write(bytes_of(buffer_));
  buffer_.clear();
}

void StackWriter::add(const Stack& stack) {
  const StackFormat format = options_.format;
  summary_.add(stack);
  if (format == StackFormat::text) listing_.add_text(stack, buffer_);
  if (format == StackFormat::json) listing_.add_json(stack, buffer_);
  if (stack.event == nullptr || stack.event->is_in_profile) {
    if (format == StackFormat::perf_script) listing_.add_perf_script(stack, buffer_);
    if (format == StackFormat::pprof) pprof_.add(stack);
    if (format == StackFormat::folded || format == StackFormat::top || flame_graph_)
      tree_.add(stack);
  }
  flush(kWriteSize);
}

void StackWriter::forget_places() {
  listing_.forget_places();
  tree_.forget_places();
  pprof_.forget_places();
}

std::string StackWriter::finish(std::string_view title, const SamplingReport& report) {
  if (options_.format == StackFormat::top) buffer_ = as_top(tree_, options_.most_rows);
  if (options_.format == StackFormat::pprof) buffer_ = pprof_.finish();
  if (options_.format == StackFormat::folded) {
    tree_.write_folded([&](std::string_view line) {
      buffer_ += line;
      flush(kWriteSize);
    });
  }
  flush(0);
  file_.commit();
  if (flame_graph_) {
    const std::string heading =
        report.event.empty() ? std::string(title) : fmt::format("{}, {}", title, report.event);
    flame_graph_->write(bytes_of(as_flame_graph(tree_, heading)));
    flame_graph_->commit();
  }
  const bool has_profile = flame_graph_ || !shows_every_event(options_.format);
  return (has_profile ? describe_events(report) : "") + summary_.text(report);
}

}  // namespace unspool
