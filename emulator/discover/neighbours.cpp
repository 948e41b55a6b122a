#include "emulator/discover/neighbours.h"

namespace unspool {

std::vector<bool> put_to_neighbours(const Functions& functions,
                                    FunctionRef<Votes(uint32_t index)> votes_of,
                                    FunctionRef<bool(const Votes&)> carries) {
  constexpr size_t kNeighbours = 128;  // on each side
  std::vector<std::pair<CodeAddress, uint32_t>> by_start;
  by_start.reserve(functions.size());
  for (uint32_t index = 0; index < functions.size(); ++index)
    by_start.emplace_back(functions[index].root.start, index);
  std::ranges::sort(by_start);
  const auto order = by_start | std::views::values;

  std::vector<Votes> before{{}};  // each place in the order
  for (const uint32_t index : order) {
    const Votes own = votes_of(index);
    const Votes sum = before.back();
    before.push_back(
        {sum.in_favour + own.in_favour, sum.against + own.against, sum.decisive + own.decisive});
  }
  std::vector<bool> is_marked(functions.size());
  for (size_t middle = 0; middle < by_start.size(); ++middle) {
    const Votes& first = before[middle - std::min(middle, kNeighbours)];
    const Votes& last = before[std::min(by_start.size(), middle + kNeighbours)];
    is_marked[by_start[middle].second] =
        carries({last.in_favour - first.in_favour, last.against - first.against,
                 last.decisive - first.decisive});
  }

  const auto spread = [&](const auto& indices) {
    bool is_inside = false;
    for (const uint32_t index : indices) {
      is_inside = is_marked[index] || (is_inside && votes_of(index).against == 0);
      is_marked[index] = is_inside;
    }
  };
  spread(order);
  spread(order | std::views::reverse);
  return is_marked;
}

}  // namespace unspool
