#include "formats/unwind/eh_frame_hdr.h"

#include <elf.h>

#include "formats/unwind/dwarf_pointer.h"

namespace unspool {

std::optional<EhFrameHdr> EhFrameHdr::find(const ElfFile& elf) try {
  using namespace llvm::dwarf;
  const Segment* segment = elf.find_segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return std::nullopt;
  ByteReader reader(segment->bytes);
  const auto [version, pointer_encoding, count_encoding, table_encoding] =
      reader.read<std::array<uint8_t, 4>>();
  if (version != 1) return std::nullopt;

  // Here, DW_EH_PE_datarel counts from the start of this section.
  const PointerDecoder pointers{elf, segment->range.begin, 0, {.data = segment->range.begin}};
  EhFrameHdr header;
  header.address_ = segment->range.begin;
  header.eh_frame_ = pointers.read_pointer(reader, pointer_encoding);
  // No unwinder searches a table in any other encoding, so no linker writes one.
  if (count_encoding != DW_EH_PE_omit && table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
    header.table_ = reader.bytes(pointers.read_number(reader, count_encoding) * 8);
  }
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
