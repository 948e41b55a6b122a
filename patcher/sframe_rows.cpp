#include "patcher/sframe_rows.h"

#include "formats/write/sframe_writer.h"

namespace unspool {

Table make_sframe(const Arch& arch, const EntryMap& in_force, std::span<const Range> scope,
                  std::span<const Range> wrong, bool is_linked, SframeCounts& counts) {
  SframeWriter writer(arch);
  const auto add = [&](Range range, const Row& row) {
    const auto next_wrong = std::ranges::upper_bound(wrong, range.begin, {}, &Range::end);
    if (next_wrong != wrong.end()) range.end = std::min(range.end, next_wrong->begin);
    if (!range.empty()) ++(writer.add(range, row) ? counts.rows : counts.omitted_rows);
  };
  for (const Range code : scope) {
    for (size_t i = in_force.first_ending_after(code.begin); i < in_force.size(); ++i) {
      const Extent extent = in_force[i];
      if (extent.range.begin >= code.end) break;
      extent.source->read_rows(*extent.entry, [&](Range range, const Row& row) {
        add(range.clipped_to(extent.range), row);
      });
      writer.end_function();
    }
  }
  return writer.finish(is_linked);
}

}  // namespace unspool
