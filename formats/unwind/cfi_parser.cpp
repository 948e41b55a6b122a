#include "formats/unwind/cfi_parser.h"

namespace unspool {

using namespace llvm::dwarf;

Cie CfiParser::read_cie(ByteReader reader) const {
  Cie cie;
  cie.initial.row.source = kind_;
  const uint8_t version = reader.u8();
  if (version != 1 && version != 3 && version != 4) fail("unknown version {}", version);
  std::string_view augmentation = reader.c_string();
  if (augmentation.starts_with("eh")) {
    augmentation.remove_prefix(2);
    reader.skip(pointers_.elf.arch().word_size);
  }
  if (version == 4) {
    const uint8_t address_size = reader.u8();
    if (address_size != 4 && address_size != 8) fail("addresses of {} bytes", address_size);
    if (reader.u8() != 0) fail("segmented addresses");
    cie.address_encoding = address_size == 4 ? DW_EH_PE_udata4 : DW_EH_PE_udata8;
  }
  cie.code_alignment = reader.uleb();
  cie.data_alignment = reader.sleb();
  cie.return_column = version == 1 ? reader.u8() : reader.uleb();
  read_augmentation(reader, augmentation, cie);
  cie.instructions = ByteReader(reader).bytes(reader.remaining());
  run_initial_instructions(pointers_, reader, cie);
  return cie;
}

void CfiParser::read_augmentation(ByteReader& reader, std::string_view letters, Cie& cie) const {
  cie.has_augmentation_data = letters.starts_with('z');
  const uint64_t size = cie.has_augmentation_data ? reader.uleb() : 0;
  ByteReader data = reader;
  reader.skip(size);
  for (const char letter : letters | std::views::drop(cie.has_augmentation_data ? 1 : 0)) {
    if (letter == 'S') {
      cie.initial.row.signal_frame = true;
    } else if (letter == 'B') {
      cie.initial.row.key = SigningKey::b;
    } else if (letter == 'G') {
      continue;  // stack tagging does not change where anything is
    } else if (!cie.has_augmentation_data) {
      fail("unknown augmentation \"{}\"", letters);
    } else if (letter == 'R') {
      cie.address_encoding = data.u8();
      check_encoding(cie.address_encoding);
    } else if (letter == 'L') {
      cie.lsda_encoding = data.u8();
    } else if (letter == 'P') {
      const uint8_t encoding = cie.personality_encoding = data.u8();
      cie.personality_field = data.offset();
      if (encoding != DW_EH_PE_omit) pointers_.read_pointer(data, encoding & ~DW_EH_PE_indirect);
    } else if (letters.find('R', letters.find(letter)) != std::string_view::npos) {
      fail("unknown augmentation \"{}\" hides the address encoding", letters);
    } else {
      break;  // 'z' gave the size, so the rest can be skipped
    }
  }
  if (data.offset() > reader.offset()) fail("its augmentation data is cut short");
}

void CfiParser::check_encoding(uint8_t encoding) const {
  const std::array<uint8_t, 16> zeros{};
  ByteReader reader(zeros);
  PointerDecoder{pointers_.elf, 0}.read_pointer(reader, encoding);
}

CfiIndexHead read_cfi_index_head(const ElfFile& elf, Address address, ByteReader& reader) {
  const auto [version, pointer_encoding, count_encoding, table_encoding] =
      reader.read<std::array<uint8_t, 4>>();
  if (version != 1) fail("unknown version {}", version);
  // Here, DW_EH_PE_datarel counts from the start of this section.
  const PointerDecoder pointers{elf, address, 0, {.data = address}};
  CfiIndexHead head{pointers.read_pointer(reader, pointer_encoding)};
  // No unwinder searches a table in any other encoding, so no linker writes one.
  if (count_encoding != DW_EH_PE_omit && table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4))
    head.count = pointers.read_number(reader, count_encoding);
  return head;
}

}  // namespace unspool
