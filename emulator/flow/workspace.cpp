#include "emulator/flow/workspace.h"

namespace unspool {

std::vector<Range> Workspace::reached() const {
  std::vector<Range> ranges;
  for (uint32_t block = 0; block < graph.block_count(); ++block) {
    if (!solver.reached(block)) continue;
    const Range range{graph.nodes_of(block).front().address, graph.last_of(block).end()};
    if (!ranges.empty() && ranges.back().end == range.begin) {
      ranges.back().end = range.end;
    } else {
      ranges.push_back(range);
    }
  }
  image.join_ranges(ranges);
  return ranges;
}

Value Workspace::with_passed_base(Value value) const {
  for (const auto [reg, address] : guidance.passed) {
    if (value.shares_base(Value::entry(reg))) return image.value_of(address + value.offset());
  }
  return value;
}

bool Workspace::has_holes() const {
  std::vector<Range> known = reached();
  known.insert(known.end(), transfer.data_in_code.begin(), transfer.data_in_code.end());
  const Range home = graph.home().range;
  known.push_back({home.end, home.end});  // takes in the padding at the end
  image.join_ranges(known);
  return std::ranges::none_of(
      known, [&](Range range) { return range.begin <= home.begin && range.end >= home.end; });
}

}  // namespace unspool
