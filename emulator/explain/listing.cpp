// The disassembly that `dump --disassemble` shows, with the stated and the derived row side by
// side.
#include "emulator/explain/listing.h"

#include "emulator/decode/llvm_mc.h"
#include "emulator/repair/derive.h"

namespace unspool {

void list_instructions(const Program& program, Range range,
                       FunctionRef<void(const ListingLine&)> visit) {
  Image image(program);
  // A function is analysed from its start, which only an FDE gives without looking at all the code.
  const Region first = image.region_at(range.begin);
  const Range scope = first.is_exact() ? Range{first.range.begin, range.end} : kEveryAddress;
  const CheckPlan plan = deriving(Derive::everything, CheckPlan::of_own_rows(image));
  Discovery found = discover(image, checking(image, plan), scope);
  const std::vector<Range> wrong = wrong_ranges(image, found.findings);

  Decoder decoder(program);
  Disassembler disassembler(program.arch(), program.extensions());
  StatedRows rows(image.extents);
  std::vector<DerivedRange> derived;
  for (Function& function : found.functions)
    std::ranges::move(function.derived, std::back_inserter(derived));
  derived = reconcile(std::move(derived));
  for (auto each = first_ending_after(derived, range.begin);
       each != derived.end() && each->range.begin < range.end;) {
    // One cursor runs through adjacent rows, because an IT block may span them.
    for (Cursor cursor(decoder, program, {each->range.begin, each->mode});
         each != derived.end() && each->range.contains(cursor.position().address);) {
      const Located located = cursor.next();
      if (range.contains(located.address)) {
        rows.trim(located.address);
        const RangedRow* stated = rows.at(located.address);

        visit({{located.address, located.end()},
               disassembler.text_of(program.code_at(located.address), located),
               stated == nullptr ? std::nullopt : std::optional(stated->row),
               each->row.is_complete() ? std::optional(each->row.to_row()) : std::nullopt,
               holds(wrong, located.address)});
      }
      if (located.end() < each->range.end) continue;
      ++each;
      if (each == derived.end() || each->mode != located.mode) break;
    }
  }
}

}  // namespace unspool
