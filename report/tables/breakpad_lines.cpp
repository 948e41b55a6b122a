#include "report/tables/breakpad_lines.h"

#include "base/text.h"

namespace unspool {
namespace {

struct Position {
  uint32_t line;
  uint32_t file;

  bool operator==(const Position&) const = default;
};

struct Line {
  Range range;
  Position position;
};

struct Call {
  Range range;
  size_t depth;
  Position site;
  uint32_t origin;
};

// Readers nest a call in the latest one that is less deep, so each is listed before those within
// it.
class Calls {
 public:
  void add(const Call& call) {
    if (call.depth < open_.size()) {
      Call& last = all_[open_[call.depth]];
      if (last.range.end == call.range.begin && last.site == call.site &&
          last.origin == call.origin) {
        last.range.end = call.range.end;
        return;
      }
    }
    open_.resize(call.depth);
    open_.push_back(all_.size());
    all_.push_back(call);
  }

  const std::vector<Call>& all() const { return all_; }

 private:
  std::vector<Call> all_;
  std::vector<size_t> open_;  // the latest at each depth
};

}  // namespace

uint32_t BreakpadLines::Names::number_of(std::string_view name, bool is_symbol) {
  const auto [known, is_new] = numbers.try_emplace(name, numbers.size());
  if (is_new) {
    const std::string text = is_symbol ? demangled(name) : std::string(name);
    records += fmt::format("{} {} {}\n", keyword, known->second,
                           trimmed(text).empty() ? "<name omitted>" : printable(text));
  }
  return known->second;
}

std::string BreakpadLines::records_of(Range function) {
  const auto position_of = [&](const SourceLine& line) {
    return Position{line.line, files_.number_of(line.file, false)};
  };
  std::vector<Line> lines;
  Calls calls;
  for (const Range range : source_.stretches_in(function)) {
    if (const std::optional<SourceLine> line = source_.at(range.begin)) {
      const Position position = position_of(*line);
      if (lines.empty() || lines.back().range.end != range.begin ||
          lines.back().position != position)
        lines.push_back({range, position});
      lines.back().range.end = range.end;
    }
    const std::vector<Inlining> chain = source_.inlined_at(range.begin);
    size_t depth = 0;
    for (const Inlining& each : chain | std::views::reverse) {
      calls.add({range, depth++, position_of(each.call.value_or(SourceLine{"", 0})),
                 origins_.number_of(each.function, true)});
    }
  }

  std::string text;
  for (const Call& call : calls.all()) {
    text += fmt::format("INLINE {} {} {} {} {:x} {:x}\n", call.depth, call.site.line,
                        call.site.file, call.origin, call.range.begin - base_, call.range.size());
  }
  for (const Line& line : lines) {
    text += fmt::format("{:x} {:x} {} {}\n", line.range.begin - base_, line.range.size(),
                        line.position.line, line.position.file);
  }
  return text;
}

}  // namespace unspool
