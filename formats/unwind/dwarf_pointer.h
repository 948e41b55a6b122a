// The DW_EH_PE pointer encodings of .eh_frame, .eh_frame_hdr and LSDAs.
#pragma once

#include <llvm/BinaryFormat/Dwarf.h>

#include "formats/elf/elf_file.h"

namespace unspool {

// What DW_EH_PE_textrel and DW_EH_PE_datarel count from. Finding them takes a search.
struct PointerBases {
  Address text = 0;
  Address data = 0;

  static PointerBases of(const ElfFile& elf);
};

struct PointerDecoder {
  const ElfFile& elf;
  Address section;       // the address of the reader's first byte
  Address function = 0;  // for DW_EH_PE_funcrel
  PointerBases bases{};

  // The number alone, as lengths are stored.
  uint64_t read_number(ByteReader& reader, uint8_t encoding) const {
    if (encoding == kUsualEncoding) return reader.read<int32_t>();
    return read_any_number(reader, encoding);
  }

  // A stored zero is a null pointer, whatever it is relative to.
  Address read_pointer(ByteReader& reader, uint8_t encoding) const {
    if (encoding != kUsualEncoding) return read_any_pointer(reader, encoding);
    const Address place = section + reader.offset();
    const auto distance = reader.read<int32_t>();
    return distance == 0 ? 0 : low_bits(place + distance, elf.arch().word_size * 8);
  }

  static constexpr uint8_t kUsualEncoding =
      llvm::dwarf::DW_EH_PE_pcrel | llvm::dwarf::DW_EH_PE_sdata4;
  uint64_t read_any_number(ByteReader& reader, uint8_t encoding) const;
  Address read_any_pointer(ByteReader& reader, uint8_t encoding) const;
};

}  // namespace unspool
