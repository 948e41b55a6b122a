#include "emulator/explain/listing.h"

#include "emulator/decode/llvm_mc.h"
#include "emulator/discover/survey.h"
#include "emulator/repair/repair.h"

namespace unspool {

void list_instructions(const Binary& binary, Range range,
                       FunctionRef<void(const ListingLine&)> visit) {
  Image image(binary);
  // A function is examined from its start, which only an FDE gives without looking at all the code.
  const Region first = image.region_at(range.begin);
  const Range scope = first.is_exact() ? Range{first.range.begin, range.end} : kEveryAddress;
  Survey found = survey(
      image, {{{&image.extents, binary.arch().callee_saved}}, false, Brief::Derive::everything},
      scope);
  std::vector<Range> wrong;
  for (const Finding& finding : found.findings) {
    if (finding.cause == Cause::wrong_value) wrong.push_back(finding.range);
  }
  join_ranges(image, wrong);

  Decoder decoder(binary.arch());
  Disassembler disassembler(binary.arch());
  StatedRows rows(image.extents);
  const std::vector<DerivedRange> derived = reconcile(std::move(found.derived));
  for (auto each = first_ending_after(derived, range.begin);
       each != derived.end() && each->range.begin < range.end;) {
    // One cursor runs through adjacent rows, because an IT block may span them.
    for (Cursor cursor(decoder, binary.elf(), {each->range.begin, each->thumb});
         each != derived.end() && each->range.contains(cursor.position().address);) {
      const Located located = cursor.next();
      if (range.contains(located.address)) {
        rows.trim(located.address);
        const RangedRow* stated = rows.at(located.address);
        const auto next_wrong = std::ranges::upper_bound(wrong, located.address, {}, &Range::end);
        visit({{located.address, located.end()},
               disassembler.text_of(code_at(binary.elf(), located.address), located),
               stated == nullptr ? std::nullopt : std::optional(stated->row),
               each->row.is_complete() ? std::optional(each->row.to_row()) : std::nullopt,
               next_wrong != wrong.end() && next_wrong->contains(located.address)});
      }
      if (located.end() < each->range.end) continue;
      ++each;
      if (each == derived.end() || each->thumb != located.thumb) break;
    }
  }
}

}  // namespace unspool
