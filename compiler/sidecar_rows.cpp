// A sidecar does not say where its functions start. Its rows are cut at the bounds of the program's
// own entries, so that each function gets a verdict of its own, and padding gets none.
#include "compiler/sidecar_rows.h"

#include "base/text.h"
#include "compiler/compile.h"
#include "formats/entry_map.h"

namespace unspool {
namespace {

class SidecarRows final : public RowSource {
 public:
  SidecarRows(const Sidecar& sidecar, const Program& program)
      : RowSource(Source::repaired), sidecar_(sidecar) {
    std::vector<Range> covered;
    sidecar.for_each_row(kEveryAddress, [&](Range range, uint32_t /*opcode*/) {
      if (!covered.empty() && covered.back().end == range.begin) {
        covered.back().end = range.end;
      } else {
        covered.push_back(range);
      }
    });
    const EntryMap extents(program.sources());
    for (const Range range : covered) {
      for (Address at = range.begin; at < range.end;) {
        const size_t index = extents.first_ending_after(at);
        const Range extent = index < extents.size() ? extents[index].range
                                                    : Range{kEveryAddress.end, kEveryAddress.end};
        const Range part{at, std::min(range.end, extent.contains(at) ? extent.end : extent.begin)};
        const Bytes code = program.bytes_at(at);
        const bool is_padding = !extent.contains(at) &&
                                program.arch().padding_length(
                                    code.first(std::min(code.size(), part.size()))) == part.size();
        if (!is_padding) entries_.push_back({part, 0});
        at = part.end;
      }
    }
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    sidecar_.for_each_row(entry.range, [&](Range range, uint32_t opcode) {
      Row row = sidecar_.row_of(opcode);
      // An unsupported row claims nothing, whatever it lacked.
      if (row.cfa.kind == Location::Kind::opaque && !row.outermost()) {
        if (row.cfa.why_opaque() == Unsupported::corrupt_entry)
          fail("it was corrupt when the sidecar was made");
        row.cfa = row.ra = Location::opaque(Unsupported::expression);
      }
      sink(range, row);
    });
  }

 private:
  Sidecar sidecar_;
};

}  // namespace

std::unique_ptr<RowSource> rows_of_sidecar(const Sidecar& sidecar, const Program& program) {
  const std::vector<uint8_t> identity = identity_of(program);
  if (&sidecar.arch() != &program.arch() ||
      !std::ranges::equal(sidecar.section(UWT_BUILD_ID), identity)) {
    fail("it was made from another binary: its build id is {}, not {}",
         to_hex(sidecar.section(UWT_BUILD_ID)), to_hex(identity));
  }
  return std::make_unique<SidecarRows>(sidecar, program);
}

}  // namespace unspool
