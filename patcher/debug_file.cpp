// A separate debug file has the section headers of its binary, without what is loaded. gdb asks its
// .debug_frame before the binary's own tables.
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/CRC.h>

#include "formats/write/elf_editor.h"
#include "formats/write/elf_records.h"
#include "patcher/read_back.h"

namespace unspool {
namespace {

void keep_only_debug(ElfEditor& elf) {
  std::erase_if(elf.segments, [](const Elf64_Phdr& each) { return each.p_type != PT_LOAD; });
  for (Elf64_Phdr& segment : elf.segments) {
    segment.p_offset = segment.p_align > 1 ? segment.p_vaddr % segment.p_align : 0;
    segment.p_filesz = 0;
  }
  elf.header.e_phoff = size_of_record<Elf64_Ehdr>(elf.is_64_bit());
  elf.image.assign(
      elf.header.e_phoff + elf.segments.size() * size_of_record<Elf64_Phdr>(elf.is_64_bit()), 0);
  for (ElfEditor::Section& section : elf.sections) {
    if (section.header.sh_type == SHT_NULL) continue;
    section.is_placed = false;
    const bool is_loaded = (section.header.sh_flags & SHF_ALLOC) != 0;
    const bool leads_elsewhere = section.name == ".gnu_debuglink";
    if ((is_loaded && section.header.sh_type != SHT_NOTE) || leads_elsewhere)
      section.header.sh_type = SHT_NOBITS;
  }
}

// gdb follows a debug link only to a file with the CRC-32 that the link gives. A CRC is linear, so
// four more bytes make it anything: run its register backwards from the value that is wanted.
void append_to_match_crc(std::vector<uint8_t>& contents, uint32_t wanted) {
  constexpr uint32_t kPolynomial = 0xedb88320;
  constexpr uint32_t kTopBit = 1U << 31;
  uint32_t state = ~wanted;
  for (unsigned bit = 0; bit < 32; ++bit)
    state = (state & kTopBit) != 0 ? (state ^ kPolynomial) << 1 | 1 : state << 1;
  ByteWriter(contents).u32(state ^ ~llvm::crc32(contents));
}

}  // namespace

Patched make_debug_file(const Binary& binary) {
  const Plan plan = plan_repairs(binary, Destination::debug_file);
  const ElfFile& own = binary.elf();
  const bool has_debug_file = binary.debug_file() != nullptr;
  ElfEditor elf((has_debug_file ? *binary.debug_file() : own).file().bytes);
  if (!has_debug_file) keep_only_debug(elf);
  Table table = edit_cfi(own.arch(), plan.debug_frame.old(), plan.debug_frame.all_fdes()).table;
  table.resolve(0, own.arch().word_size);
  elf.set_debug_section(".debug_frame", std::move(table.bytes));

  Patched patched = plan.summary;
  std::vector<uint8_t>& contents = patched.contents.emplace(std::move(elf).write());
  const Section* link = own.find_section(".gnu_debuglink");
  if (link != nullptr) {
    const uint64_t last_word = link->bytes.size() - sizeof(uint32_t);
    append_to_match_crc(contents, ByteReader(link->bytes, last_word).u32());
  }
  if (own.find_section(".debug_info") != nullptr) {
    patched.warnings.emplace_back(
        "it has debug information of its own, so gdb looks for no debug file until it is stripped");
  } else if (link == nullptr && own.build_id().empty()) {
    patched.warnings.emplace_back(
        "it has no build id and no debug link, so gdb has to be given the file with symbol-file");
  }

  const ElfFile output({own.file().path, contents, nullptr}, ElfFile::Role::debug_file);
  read_back_cfi(plan, plan.debug_frame, read_debug_frame(own, output).get());
  return patched;
}

}  // namespace unspool
