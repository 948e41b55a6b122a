#include "formats/unwind/dwarf_pointer.h"

#include <elf.h>

namespace unspool {

using namespace llvm::dwarf;

PointerBases PointerBases::of(const ElfFile& elf) {
  const Section* text = elf.find_section(".text");
  return {text == nullptr ? 0 : text->range.begin, elf.dynamic_value(DT_PLTGOT).value_or(0)};
}

uint64_t PointerDecoder::read_any_number(ByteReader& reader, uint8_t encoding) const {
  switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_signed: return reader.sized(elf.arch().word_size);
    case DW_EH_PE_uleb128: return reader.uleb();
    case DW_EH_PE_udata2: return reader.u16();
    case DW_EH_PE_udata4: return reader.u32();
    case DW_EH_PE_sleb128: return reader.sleb();
    case DW_EH_PE_sdata2: return reader.read<int16_t>();
    case DW_EH_PE_sdata4: return reader.read<int32_t>();
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8: return reader.u64();
    default: fail("unknown pointer encoding {:#x}", encoding);
  }
}

Address PointerDecoder::read_any_pointer(ByteReader& reader, uint8_t encoding) const {
  const unsigned word_size = elf.arch().word_size;
  const unsigned relative_to = encoding & 0x70;
  if (relative_to == DW_EH_PE_aligned) reader.skip(-(section + reader.offset()) % word_size);
  const Address place = section + reader.offset();
  Address value = read_number(reader, encoding);

  const bool absolute = relative_to == DW_EH_PE_absptr || relative_to == DW_EH_PE_aligned;
  if (absolute && elf.position_independent()) {
    if (const Relocation* relocation = elf.relocation_at(place)) value = relocation->target;
  }
  if (value == 0 && (absolute || relative_to == DW_EH_PE_pcrel)) return 0;

  if (relative_to == DW_EH_PE_pcrel) {
    value += place;
  } else if (relative_to == DW_EH_PE_funcrel) {
    value += function;
  } else if (relative_to == DW_EH_PE_textrel) {
    value += bases.text;
  } else if (relative_to == DW_EH_PE_datarel) {
    value += bases.data;
  } else if (!absolute) {
    fail("unknown pointer encoding {:#x}", encoding);
  }
  value = low_bits(value, word_size * 8);
  return (encoding & DW_EH_PE_indirect) != 0 ? elf.pointer_at(value).value_or(0) : value;
}

}  // namespace unspool
