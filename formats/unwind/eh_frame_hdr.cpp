#include "formats/unwind/eh_frame_hdr.h"

#include <elf.h>

#include "formats/unwind/cfi_parser.h"

namespace unspool {

std::optional<EhFrameHdr> EhFrameHdr::find(const ElfFile& elf) try {
  const Segment* segment = elf.find_segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return std::nullopt;
  ByteReader reader(segment->bytes);
  const CfiIndexHead head = read_cfi_index_head(elf, segment->range.begin, reader);
  EhFrameHdr header;
  header.address_ = segment->range.begin;
  header.eh_frame_ = head.eh_frame;
  header.table_ = reader.bytes(head.count * 8);
  return header;
} catch (const Error&) {
  return std::nullopt;
}

EhFrameHdr::Item EhFrameHdr::item(size_t index) const {
  const auto [function, fde] = ByteReader(table_, index * 8).read<std::array<int32_t, 2>>();
  return {address_ + function, address_ + fde};
}

std::optional<Address> EhFrameHdr::fde_for(Address address) const {
  const auto indices = std::views::iota(size_t{0}, size());
  const auto after = std::ranges::upper_bound(indices, address, {},
                                              [&](size_t index) { return item(index).function; });
  if (after == indices.begin()) return std::nullopt;
  return item(after[-1]).fde;
}

std::vector<EhFrameHdr::Item> EhFrameHdr::items_by_fde() const {
  std::vector<Item> items;
  for (size_t index = 0; index < size(); ++index) items.push_back(item(index));
  std::ranges::sort(items, {}, &Item::fde);
  return items;
}

}  // namespace unspool
