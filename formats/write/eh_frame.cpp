#include "formats/write/eh_frame.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;

constexpr uint8_t kFormatMask = 0x0f;
constexpr uint8_t kBaseMask = 0x70;

struct Pointer {
  uint64_t field;
  uint8_t encoding;

  auto operator<=>(const Pointer&) const = default;
};

unsigned size_of(uint8_t encoding, unsigned word_size) {
  switch (encoding & kFormatMask) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_signed: return word_size;
    case DW_EH_PE_udata2:
    case DW_EH_PE_sdata2: return 2;
    case DW_EH_PE_udata4:
    case DW_EH_PE_sdata4: return 4;
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8: return 8;
    default: fail("its .eh_frame has pointers of no fixed size, which cannot be moved");
  }
}

// In order of their places.
std::vector<Pointer> pointers_in(std::span<const CfiRecord> records) {
  std::vector<Pointer> in_fdes;
  std::vector<Pointer> in_cies;
  for (const CfiRecord& fde : records) {
    if (fde.cie == nullptr) continue;
    in_fdes.push_back({fde.start_field, fde.cie->address_encoding});
    if (fde.lsda_field != 0) in_fdes.push_back({fde.lsda_field, fde.cie->lsda_encoding});
    if (fde.cie->personality_encoding != DW_EH_PE_omit)
      in_cies.push_back({fde.cie->personality_field, fde.cie->personality_encoding});
  }
  std::ranges::sort(in_cies);
  in_cies.erase(std::ranges::unique(in_cies).begin(), in_cies.end());
  std::vector<Pointer> all;
  std::ranges::merge(in_fdes, in_cies, std::back_inserter(all));
  return all;
}

}  // namespace

void move_eh_frame(const CfiSource& source, const OldCfi& old, Address address, EditedCfi& edited) {
  const PointerDecoder decoder = source.pointers();
  const unsigned word_size = decoder.elf.arch().word_size;
  const auto move = [&](const Pointer& pointer, uint64_t new_field) {
    const Address old_place = decoder.section + pointer.field;
    const unsigned base = pointer.encoding & kBaseMask;
    if (base == DW_EH_PE_aligned) fail("its .eh_frame has aligned pointers, which cannot be moved");
    const bool may_be_relocated = base == DW_EH_PE_absptr || !decoder.elf.is_read_only(old_place);
    if (may_be_relocated && decoder.elf.relocation_at(old_place) != nullptr)
      fail("its .eh_frame is relocated when it is loaded; patch the objects before linking them");
    if (base != DW_EH_PE_pcrel) return;
    ByteReader reader(old.bytes, pointer.field);
    const uint64_t distance = decoder.read_number(reader, pointer.encoding);
    if (distance == 0) return;  // a null pointer
    const unsigned size = size_of(pointer.encoding, word_size);
    const uint64_t moved = old_place + distance - (address + new_field);
    overwrite(edited.table.bytes, new_field, checked_distance(moved, size, word_size), size);
  };

  const std::vector<Pointer> pointers = pointers_in(old.records);
  for (const Pointer& pointer : pointers) {
    if (!holds(edited.retired, pointer.field)) move(pointer, pointer.field);
  }
  for (const EditedCfi::Copy& copy : edited.copies) {
    auto next = std::ranges::lower_bound(pointers, copy.from.begin, {}, &Pointer::field);
    for (; next != pointers.end() && next->field < copy.from.end; ++next)
      move(*next, copy.to + (next->field - copy.from.begin));
  }
}

std::vector<EditedCfi::Added> index_of(std::span<const Entry> entries, const EditedCfi& edited) {
  std::vector<EditedCfi::Added> index;
  for (const Entry& entry : entries) {
    if (!holds(edited.retired, entry.offset)) index.push_back({entry.range, entry.offset});
  }
  index.insert(index.end(), edited.added.begin(), edited.added.end());
  const auto start_of = [](const EditedCfi::Added& each) { return each.code.begin; };
  std::ranges::stable_sort(index, {}, start_of);
  const auto hidden = std::ranges::unique(index | std::views::reverse, {}, start_of);
  index.erase(index.begin(), hidden.begin().base());
  return index;
}

uint64_t size_of_eh_frame_hdr(size_t fde_count) {
  constexpr size_t kHeaderFields = 3;
  return (kHeaderFields + 2 * fde_count) * sizeof(uint32_t);
}

std::vector<uint8_t> make_eh_frame_hdr(std::span<const EditedCfi::Added> index, Address address,
                                       Address eh_frame, unsigned word_size) {
  constexpr uint8_t kVersion = 1;
  std::vector<uint8_t> bytes{kVersion, PointerDecoder::kUsualEncoding, DW_EH_PE_udata4,
                             DW_EH_PE_datarel | DW_EH_PE_sdata4};
  ByteWriter out(bytes);
  out.u32(eh_frame - (address + out.offset()));
  out.u32(index.size());
  for (const EditedCfi::Added& fde : index) {
    out.u32(checked_distance(fde.code.begin - address, sizeof(uint32_t), word_size));
    out.u32(eh_frame + fde.offset - address);
  }
  return bytes;
}

void empty_fde(const CfiRecord& fde, unsigned word_size, std::span<uint8_t> section) {
  const unsigned size = size_of(fde.cie->address_encoding, word_size);
  overwrite(section, fde.augmentation - size, 0, size);
}

}  // namespace unspool
