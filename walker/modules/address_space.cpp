// Mappings are disjoint and keyed by their ends, so the first that ends after an address is the
// only one that can hold it. A new mapping trims or splits those that it covers, as mmap does.
#include "walker/modules/address_space.h"

#include <elf.h>

#include <atomic>

#include "base/carve.h"

namespace unspool {

void AddressSpace::map(const Mapped& mapped, Module& module) {
  static std::atomic<uint64_t> versions = 0;
  if (mapped.range.empty()) return;
  unmap(mapped.range);
  const uint64_t origin = module.is_anonymous() ? 0 : mapped.range.begin - mapped.file_offset;
  mappings_[mapped.range.end] = {mapped.range, origin, &module};
  if (!module.is_anonymous()) file_version_ = ++versions;
}

void AddressSpace::unmap(Range range) {
  carve(mappings_, range, std::mem_fn(&Mapping::range),
        [](const Mapping& whole, Range part) { return Mapping{part, whole.origin, whole.module}; });
}

bool AddressSpace::overlaps(Range range) const {
  const auto next = mappings_.upper_bound(range.begin);
  return !range.empty() && next != mappings_.end() && next->second.range.begin < range.end;
}

std::optional<AddressSpace::FoundSymbol> AddressSpace::find_symbol(const Arch& arch,
                                                                   std::string_view name) const {
  std::optional<FoundSymbol> found;
  for (const Mapping& mapping : mappings()) {
    const std::optional<Address> address = mapping.module->find_symbol(arch, name);
    if (!address) continue;
    for_each_segment(mapping, *mapping.module->elf(arch),
                     [&](Range, uint64_t bias) { found = {mapping.module, *address, bias}; });
    if (found) break;
  }
  return found;
}

uint64_t AddressSpace::address_mask(uint64_t stack_pointer) const {
  const uint64_t highest = mappings_.empty() ? 0 : mappings_.rbegin()->first - 1;
  return low_bits(~uint64_t{0}, std::bit_width(std::max(highest, stack_pointer)));
}

void for_each_segment(const Mapping& mapping, const ElfFile& elf,
                      FunctionRef<void(Range, uint64_t)> visit) {
  for (const Segment& segment : elf.loaded_segments()) {
    const uint64_t start = mapping.origin + file_offset_of(elf, segment);
    const Range shown = mapping.range.clipped_to({start, start + segment.bytes.size()});
    if ((segment.flags & PF_X) != 0 && !shown.empty()) visit(shown, start - segment.range.begin);
  }
}

}  // namespace unspool
