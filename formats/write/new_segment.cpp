// The layout is the one that GNU strip would arrive at by itself, since it lays every file out
// again. It puts the program headers straight after the previous segment's bytes, whatever their
// address, and any other segment at the lowest offset that its alignment allows. So there are two:
//
//     | the new sections | room for GNU strip's program headers, .program_headers |
//
// Ours are in a section because eu-strip keeps them where they are, but clears what no section has.
//
// In a program, the second segment is writable and ends in a word of zeros. Clearing that word
// changes the page, so a core dump has it, and elfutils finds no library in a core without the
// program's headers. Before 6.7, Linux also needs a dynamic linker's last segment to be writable.
#include "formats/write/new_segment.h"

#include <llvm/Support/MathExtras.h>

#include "formats/write/elf_records.h"

namespace unspool {
namespace {

constexpr uint64_t kSmallestPage = 4 << 10;
constexpr uint64_t kLargestPage = 64 << 10;
constexpr uint64_t kMaxPadding = 16 << 20;
constexpr uint64_t kTableAlignment = 8;

struct Loads {
  uint64_t page = kSmallestPage;
  Address base = 0;  // where the ELF header is
  Address end = 0;
  size_t last = 0;  // the index of the last one
};

Loads survey(const ElfEditor& elf) {
  const Address limit = elf.is_64_bit() ? Address{1} << 63 : Address{1} << 32;
  Loads loads;
  bool maps_header = false;
  bool is_in_rom = false;
  for (size_t i = 0; i < elf.segments.size(); ++i) {
    const Elf64_Phdr& segment = elf.segments[i];
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_offset == 0 && !std::exchange(maps_header, true)) loads.base = segment.p_vaddr;
    is_in_rom |= segment.p_paddr != 0 && segment.p_paddr != segment.p_vaddr;
    is_in_rom |= segment.p_vaddr >= limit || segment.p_memsz >= limit - segment.p_vaddr;
    loads.page = std::clamp(std::bit_floor(segment.p_align), loads.page, kLargestPage);
    loads.end = std::max(loads.end, segment.p_vaddr + segment.p_memsz);
    loads.last = i;
  }
  if (!maps_header || is_in_rom || loads.base % kSmallestPage != 0) {
    fail(
        "it is laid out as a kernel or firmware is, where a new segment would not be loaded; patch "
        "the objects before linking them");
  }
  while (loads.base % loads.page != 0) loads.page /= 2;
  return loads;
}

Elf64_Phdr read_only_segment(uint32_t type, uint64_t alignment) {
  Elf64_Phdr segment{};
  segment.p_type = type;
  segment.p_flags = PF_R;
  segment.p_align = alignment;
  return segment;
}

// Much code finds the program headers at the ELF header's address plus their offset in the file:
// Linux before 5.18, qemu, the dynamic linker, crash reporters. So the file is padded to match,
// unless its .bss is huge. The segment starts `skew` bytes into a page.
Elf64_Phdr position(const ElfEditor& elf, const Loads& loads, Loading loading, uint64_t skew) {
  const uint64_t file_end = elf.image.size();
  Elf64_Phdr load = read_only_segment(PT_LOAD, loads.page);
  load.p_offset = llvm::alignTo(std::max(loads.end - loads.base, file_end), loads.page) + skew;
  load.p_vaddr = load.p_paddr = loads.base + load.p_offset;
  const uint64_t padding = load.p_offset - file_end;
  if (padding > kMaxPadding) {
    load.p_offset = llvm::alignTo(file_end, loads.page) + skew;
  } else if (loading != Loading::library) {
    // GNU strip then has no lower offset to choose, even if it closes up the earlier segments.
    const uint64_t enough = std::bit_ceil(padding + loads.page);
    if (loads.base % enough == 0) load.p_align = enough;
  }
  return load;
}

// Before 6.7, Linux gives a dynamic linker zeroed pages only after its last segment. So those that
// an earlier one needs come from the file, in sections that strip will keep.
void store_zeroed_pages(ElfEditor& elf, Elf64_Phdr& segment) {
  const Address stored_end = segment.p_vaddr + segment.p_filesz;
  if (segment.p_vaddr + segment.p_memsz <= llvm::alignTo(stored_end, kSmallestPage)) return;
  if (segment.p_offset + segment.p_filesz != elf.image.size() ||
      segment.p_memsz - segment.p_filesz > kMaxPadding / 2)
    fail("it is a dynamic linker whose .bss cannot be followed by another segment");
  segment.p_filesz = segment.p_memsz;
  for (ElfEditor::Section& section : elf.sections) {
    Elf64_Shdr& header = section.header;
    if (header.sh_type != SHT_NOBITS || (header.sh_flags & (SHF_ALLOC | SHF_TLS)) != SHF_ALLOC ||
        header.sh_addr < stored_end)
      continue;
    header.sh_type = SHT_PROGBITS;
    header.sh_offset = segment.p_offset + (header.sh_addr - segment.p_vaddr);
  }
}

Elf64_Phdr* find_segment(ElfEditor& elf, uint32_t type) {
  const auto found = std::ranges::find(elf.segments, type, &Elf64_Phdr::p_type);
  return found == elf.segments.end() ? nullptr : &*found;
}

void point_at(Elf64_Phdr& segment, uint64_t offset, Address address, uint64_t size) {
  segment.p_offset = offset;
  segment.p_vaddr = segment.p_paddr = address;
  segment.p_filesz = segment.p_memsz = size;
}

void name_section(ElfEditor& elf, const NewSection& section, uint64_t flags = SHF_ALLOC) {
  Elf64_Phdr* segment = find_segment(elf, section.segment_type);
  if (segment != nullptr && section.segment_type != PT_NULL)
    point_at(*segment, section.offset, section.address, section.size);
  if (elf.sections.empty()) return;
  if (const std::optional<size_t> old = elf.find_section(section.name)) {
    elf.rename(*old, ".old" + section.name);
    if (elf.sections[*old].header.sh_type != SHT_NOBITS)
      elf.sections[*old].header.sh_type = SHT_PROGBITS;
  }
  ElfEditor::Section& added = elf.section(elf.add_section(section.name, section.type, flags));
  added.header.sh_addr = section.address;
  added.header.sh_offset = section.offset;
  added.header.sh_size = section.size;
  added.is_placed = true;
}

// GNU objcopy cannot make a debug file if nothing accounts for the bytes after the ELF header.
void name_old_table(ElfEditor& elf, const Loads& loads, uint64_t size) {
  const uint64_t offset = elf.header.e_phoff;
  if (offset != size_of_record<Elf64_Ehdr>(elf.is_64_bit())) return;
  name_section(elf,
               {".old.program_headers", SHT_PROGBITS, PT_NULL, size, offset, loads.base + offset});
}

void name_new_table(ElfEditor& elf, const Elf64_Phdr& segment) {
  const uint64_t size = segment.p_filesz / 2;
  const bool is_writable = (segment.p_flags & PF_W) != 0;
  const uint64_t flags = SHF_ALLOC | (is_writable ? SHF_WRITE : 0);
  elf.header.e_phoff = segment.p_offset + size;
  name_section(
      elf,
      {".program_headers", SHT_PROGBITS, PT_PHDR, size, elf.header.e_phoff, segment.p_vaddr + size},
      flags);
  if (!is_writable) return;
  name_section(elf,
               {".program_headers.end", SHT_NOBITS, PT_NULL, segment.p_memsz - segment.p_filesz,
                segment.p_offset + segment.p_filesz, segment.p_vaddr + segment.p_filesz},
               flags);
}

}  // namespace

bool add_segments(ElfEditor& elf, Loading loading, Address lowest, std::span<NewSection> sections) {
  Loads loads = survey(elf);
  loads.end = std::clamp(lowest, loads.end, loads.end + kMaxPadding / 2);
  const size_t entry_size = size_of_record<Elf64_Phdr>(elf.is_64_bit());
  const uint64_t old_table_size = elf.segments.size() * entry_size;
  uint64_t first_size = 0;
  for (NewSection& section : sections) {
    first_size += section.size = llvm::alignTo(section.size, kTableAlignment);
    if (section.segment_type != PT_NULL && find_segment(elf, section.segment_type) == nullptr)
      elf.segments.push_back(read_only_segment(section.segment_type, sizeof(uint32_t)));
  }
  const size_t segment_count = elf.segments.size() + 2;
  if (segment_count >= PN_XNUM) fail("it has too many segments");
  const uint64_t table_size = segment_count * entry_size;
  const uint64_t second_size = 2 * table_size;

  // Some kernels refuse a program whose segments share a page.
  const uint64_t skew = -first_size % kSmallestPage;
  Elf64_Phdr first = position(elf, loads, loading, skew);
  first.p_filesz = first.p_memsz = first_size;
  Elf64_Phdr second = read_only_segment(PT_LOAD, loads.page);
  point_at(second, first.p_offset + first_size, first.p_vaddr + first_size, second_size);
  if (loading != Loading::library) {
    second.p_flags |= PF_W;
    second.p_memsz += kTableAlignment;
  }
  if (!elf.is_64_bit() && second.p_vaddr + second_size > UINT32_MAX)
    fail("it has no addresses to spare");
  if (loading == Loading::dynamic_linker) store_zeroed_pages(elf, elf.segments[loads.last]);
  elf.segments.insert(elf.segments.begin() + static_cast<ptrdiff_t>(loads.last) + 1,
                      {first, second});

  uint64_t used = 0;
  for (NewSection& section : sections) {
    section.offset = first.p_offset + used;
    section.address = first.p_vaddr + used;
    used += section.size;
    name_section(elf, section);
  }
  name_old_table(elf, loads, old_table_size);
  name_new_table(elf, second);
  elf.image.resize(second.p_offset + second_size);
  return first.p_vaddr - first.p_offset == loads.base;
}

}  // namespace unspool
