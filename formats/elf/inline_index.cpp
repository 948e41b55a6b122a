#include "formats/elf/inline_index.h"

namespace unspool {

using namespace llvm::dwarf;

InlineIndex::InlineIndex(llvm::DWARFUnit& unit) : unit_(unit) {
  const uint32_t count = unit.getNumDIEs();
  for (uint32_t entry = 0; entry < count; ++entry) {
    if (unit.getDIEAtIndex(entry).getTag() == DW_TAG_subprogram) add_stretches(entry, functions_);
  }
  std::ranges::stable_sort(functions_, {}, [](const Stretch& each) { return each.range.begin; });
}

void InlineIndex::add_stretches(uint32_t entry, std::vector<Stretch>& stretches) const {
  auto ranges = unit_.getDIEAtIndex(entry).getAddressRanges();
  if (!ranges) return llvm::consumeError(ranges.takeError());
  for (const llvm::DWARFAddressRange& range : *ranges) {
    // Linkers leave discarded functions at zero.
    if (range.LowPC != 0 && range.LowPC < range.HighPC)
      stretches.push_back({{range.LowPC, range.HighPC}, entry});
  }
}

const std::vector<InlineIndex::Stretch>& InlineIndex::calls_in(uint32_t function) {
  const auto [known, is_new] = calls_.try_emplace(function);
  if (!is_new) return known->second;
  // Entries are in preorder, so a function's own end where one has a parent before it.
  const uint32_t count = unit_.getNumDIEs();
  for (uint32_t entry = function + 1; entry < count; ++entry) {
    const llvm::DWARFDie die = unit_.getDIEAtIndex(entry);
    if (die.getDebugInfoEntry()->getParentIdx().value_or(0) < function) break;
    if (die.getTag() == DW_TAG_inlined_subroutine) add_stretches(entry, known->second);
  }
  return known->second;
}

std::span<const InlineIndex::Stretch> InlineIndex::calls_around(Address address) {
  const auto next = std::ranges::upper_bound(functions_, address, {},
                                             [](const Stretch& each) { return each.range.begin; });
  if (next == functions_.begin() || !next[-1].range.contains(address)) return {};
  return calls_in(next[-1].entry);
}

std::vector<Address> InlineIndex::bounds_of_calls(Address address) {
  std::vector<Address> bounds;
  for (const Stretch& call : calls_around(address))
    bounds.insert(bounds.end(), {call.range.begin, call.range.end});
  return bounds;
}

std::vector<llvm::DWARFDie> InlineIndex::calls_at(Address address) {
  const auto calls = calls_around(address) | std::views::reverse;
  const auto innermost = std::ranges::find_if(
      calls, [&](const Stretch& each) { return each.range.contains(address); });
  if (innermost == calls.end()) return {};
  std::vector<llvm::DWARFDie> chain;
  for (llvm::DWARFDie die = unit_.getDIEAtIndex(innermost->entry);
       die.isValid() && die.getTag() != DW_TAG_subprogram; die = die.getParent()) {
    if (die.getTag() == DW_TAG_inlined_subroutine) chain.push_back(die);
  }
  return chain;
}

}  // namespace unspool
