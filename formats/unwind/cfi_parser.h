// One CIE or FDE at a time, and the head of their index. Nothing here allocates, since
// unspool_backtrace() compiles it too.
#pragma once

#include "formats/unwind/cfi_program.h"

namespace unspool {

class CfiParser {
 public:
  struct Record {
    ByteReader body;              // after the id; it ends where the record does
    std::optional<uint64_t> cie;  // the offset that an FDE points to
  };

  struct Fde {
    const Cie& cie;
    Range range;
    ByteReader rest;  // the augmentation data, then the instructions
  };

  // `contents` is a section, or a part of one, and starts at `pointers.section`.
  CfiParser(const PointerDecoder& pointers, Source kind, Bytes contents)
      : pointers_(pointers), kind_(kind), contents_(contents) {}

  [[gnu::always_inline]] Record read_record(uint64_t offset) const {
    ByteReader reader(contents_, offset);
    uint64_t length = reader.u32();
    const bool wide = length == llvm::dwarf::DW_LENGTH_DWARF64;
    if (wide) length = reader.u64();
    if (length > reader.remaining()) fail("its length {:#x} passes the end of the section", length);
    const uint64_t id_offset = reader.offset();
    ByteReader body(contents_.first(id_offset + length), id_offset);
    if (kind_ == Source::debug_frame) {
      const uint64_t id = wide ? body.u64() : body.u32();
      return {body, id == (wide ? llvm::dwarf::DW64_CIE_ID : llvm::dwarf::DW_CIE_ID)
                        ? std::nullopt
                        : std::optional(id)};
    }
    const uint64_t id = wide && has_wide_id(body) ? body.u64() : body.u32();
    return {body, id == 0 ? std::nullopt : std::optional(id_offset - id)};
  }

  [[gnu::always_inline]] Fde read_fde(const Record& record, const Cie& cie) const {
    ByteReader reader = record.body;
    Address begin = kind_ == Source::eh_frame ? pointers_.read_pointer(reader, cie.address_encoding)
                                              : pointers_.read_number(reader, cie.address_encoding);
    if (pointers_.elf.arch().has_thumb) begin &= ~Address{1};
    return {cie, {begin, begin + pointers_.read_number(reader, cie.address_encoding)}, reader};
  }

  Cie read_cie(ByteReader reader) const;

  void read_rows(Fde fde, RowSink sink) const {
    if (fde.cie.has_augmentation_data) fde.rest.skip(fde.rest.uleb());
    PointerDecoder pointers = pointers_;
    pointers.function = fde.range.begin;
    run_cfi_program(pointers, fde.rest, fde.cie, fde.range, sink);
  }

 private:
  // After a 64-bit length, binutils and libdw read a 64-bit id where the LSB and libunwind read a
  // 32-bit one. What follows a 32-bit id, a version or an address, is never zero.
  static bool has_wide_id(ByteReader body) {
    return body.remaining() >= 8 && body.u64() >> 32 == 0;
  }

  void read_augmentation(ByteReader& reader, std::string_view letters, Cie& cie) const;
  void check_encoding(uint8_t encoding) const;

  PointerDecoder pointers_;
  Source kind_;
  Bytes contents_;
};

// The start of .eh_frame_hdr. Sorted pairs of a function and its FDE follow it, each two 32-bit
// distances from the start of that section.
struct CfiIndexHead {
  Address eh_frame = 0;
  uint64_t count = 0;
};
CfiIndexHead read_cfi_index_head(const ElfFile& elf, Address address, ByteReader& reader);

}  // namespace unspool
