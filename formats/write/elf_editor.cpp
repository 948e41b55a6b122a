#include "formats/write/elf_editor.h"

#include <algorithm>

#include "formats/write/elf_records.h"

namespace unspool {
namespace {

// More would be padding that nothing needs: a section's alignment is that of its address.
constexpr uint64_t kMaxFileAlignment = 4096;

bool is_stored(const Elf64_Shdr& section) {
  return section.sh_type != SHT_NOBITS && section.sh_type != SHT_NULL;
}

void copy_into(std::vector<uint8_t>& image, uint64_t offset, Bytes bytes) {
  image.resize(std::max<uint64_t>(image.size(), offset + bytes.size()));
  std::ranges::copy(bytes, image.begin() + static_cast<ptrdiff_t>(offset));
}

}  // namespace

std::vector<uint8_t>& ElfEditor::Section::edit() {
  if (!edited) edited.emplace(original.begin(), original.end());
  is_placed = false;
  return *edited;
}

ElfEditor::ElfEditor(Bytes file) {
  ByteReader in(file);
  header = read_record<Elf64_Ehdr>(in, slice(file, EI_CLASS, 1)[0] == ELFCLASS64);
  read_tables(file);
  keep_segments(file);

  uint64_t end = image.size();
  if (!sections.empty())
    end = std::max(end, header.e_shoff + sections.size() * size_of_record<Elf64_Shdr>(is_64_bit()));
  uint64_t stored = 0;
  for (const Section& each : sections) {
    stored += each.original.size();
    if (is_stored(each.header)) end = std::max(end, each.header.sh_offset + each.header.sh_size);
  }
  if (stored > 2 * file.size()) fail("damaged ELF file: its sections overlap");
  if (std::ranges::any_of(file.subspan(end), [](uint8_t byte) { return byte != 0; }))
    appended_bytes = file.size() - end;
}

void ElfEditor::read_tables(Bytes file) {
  ByteReader programs(file, header.e_phnum == 0 ? 0 : header.e_phoff);
  for (unsigned i = 0; i < header.e_phnum; ++i)
    segments.push_back(read_record<Elf64_Phdr>(programs, is_64_bit()));
  if (header.e_shoff == 0) return;
  if (header.e_shnum == 0 || header.e_shstrndx == SHN_XINDEX)
    fail("its sections pass the limit of {} for a file that is rewritten", SHN_LORESERVE);
  ByteReader in(file, header.e_shoff);
  for (unsigned i = 0; i < header.e_shnum; ++i) {
    const auto each = read_record<Elf64_Shdr>(in, is_64_bit());
    sections.push_back(
        {"", each, is_stored(each) ? slice(file, each.sh_offset, each.sh_size) : Bytes()});
  }
  constexpr size_t kLongestName = 256;  // of those that we look for
  const std::string_view names = as_text(section(header.e_shstrndx).original);
  for (Section& each : sections) {
    const std::string_view rest =
        names.substr(std::min<size_t>(each.header.sh_name, names.size()), kLongestName);
    each.name = rest.substr(0, rest.find('\0'));
  }
}

void ElfEditor::keep_segments(Bytes file) {
  uint64_t end = size_of_record<Elf64_Ehdr>(is_64_bit());
  if (!segments.empty())
    end = std::max(end, header.e_phoff + segments.size() * size_of_record<Elf64_Phdr>(is_64_bit()));
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && segment.p_filesz != 0)
      end = std::max(end, segment.p_offset + segment.p_filesz);
  }
  // A separate debug file may have the segments of its binary, without their contents.
  end = std::min<uint64_t>(end, file.size());
  image.reserve(file.size() + file.size() / 4);
  image.assign(file.begin(), file.begin() + static_cast<ptrdiff_t>(end));
  for (Section& each : sections) {
    const bool is_loaded = !segments.empty() && (each.header.sh_flags & SHF_ALLOC) != 0;
    each.is_placed = each.original.empty() ? is_loaded || each.header.sh_type == SHT_NULL
                                           : each.header.sh_offset + each.header.sh_size <= end;
  }
}

ElfEditor::Section& ElfEditor::section(size_t index) {
  if (index >= sections.size()) fail("damaged ELF file: it has no section {}", index);
  return sections[index];
}

std::optional<size_t> ElfEditor::find_section(std::string_view name) const {
  const auto found = std::ranges::find(sections, name, &Section::name);
  if (found == sections.end()) return std::nullopt;
  return found - sections.begin();
}

uint32_t ElfEditor::add_string(size_t table, std::string_view text) {
  if (section(table).header.sh_type != SHT_STRTAB)
    fail("damaged ELF file: section {} is not a string table", table);
  std::vector<uint8_t>& strings = section(table).edit();
  if (strings.empty() || strings.back() != 0) strings.push_back(0);
  const size_t start = strings.size();
  ByteWriter(strings).c_string(text);
  return start;
}

void ElfEditor::rename(size_t index, const std::string& name) {
  section(index).header.sh_name = add_string(header.e_shstrndx, name);
  section(index).name = name;
}

size_t ElfEditor::add_section(const std::string& name, uint32_t type, uint64_t flags) {
  if (sections.empty()) fail("it has no section headers, so it cannot be given {}", name);
  if (sections.size() + 1 >= SHN_LORESERVE)
    fail("its sections pass the limit of {} for a file that is rewritten", SHN_LORESERVE);
  Section& added = sections.emplace_back();
  added.header.sh_type = type;
  added.header.sh_flags = flags;
  added.header.sh_addralign = word_size();
  rename(sections.size() - 1, name);
  return sections.size() - 1;
}

void ElfEditor::set_debug_section(const std::string& name, std::vector<uint8_t> contents) {
  std::optional<size_t> index = find_section(name);
  if (!index) {
    index = find_section(".z" + name.substr(1));
    if (index) rename(*index, name);
  }
  Section& target = sections[index ? *index : add_section(name, SHT_PROGBITS, 0)];
  target.header.sh_type = SHT_PROGBITS;
  target.header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
  target.header.sh_addralign = word_size();
  target.original = {};
  target.edit() = std::move(contents);
}

void ElfEditor::place(Section& section) {
  const uint64_t old_offset = section.header.sh_offset;
  ByteWriter out(image);
  out.align(std::bit_floor(std::min(section.header.sh_addralign, kMaxFileAlignment)));
  section.header.sh_offset = out.offset();
  if (!is_stored(section.header)) return;
  // A segment that is not loaded, such as RISC-V's attributes, follows its section.
  for (Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD && segment.p_offset == old_offset && segment.p_filesz != 0 &&
        !section.original.empty() && segment.p_filesz >= section.original.size() &&
        (segment.p_vaddr == 0 || segment.p_vaddr == section.header.sh_addr))
      segment.p_offset = out.offset();
  }
  section.header.sh_size = section.contents().size();
  out.bytes(section.contents());
}

std::vector<uint8_t> ElfEditor::write() && {
  for (Section& each : sections) {
    if (!each.is_placed) place(each);
  }
  ByteWriter out(image);
  if (!sections.empty()) {
    out.align(word_size());
    header.e_shoff = out.offset();
    header.e_shnum = sections.size();
  }
  for (const Section& each : sections) write_record(out, each.header, is_64_bit());
  if (!is_64_bit() && image.size() > UINT32_MAX) fail("it would pass 4 GiB");

  std::vector<uint8_t> table;
  for (const Elf64_Phdr& segment : segments) write_record(ByteWriter(table), segment, is_64_bit());
  if (!table.empty()) copy_into(image, header.e_phoff, table);
  header.e_phnum = segments.size();
  table.clear();
  write_record(ByteWriter(table), header, is_64_bit());
  copy_into(image, 0, table);
  return std::move(image);
}

}  // namespace unspool
