#include "fuzz/elf_builder.h"

namespace unspool::fuzz {
namespace {

size_t append_aligned(std::string& file, std::string_view contents) {
  file.append(-file.size() % 8, '\0').append(contents);
  return file.size() - contents.size();
}

size_t append_name(std::string& table, std::string_view name) {
  table.append(name).push_back('\0');
  return table.size() - name.size() - 1;
}

template <class Sym>
std::string symbol_table(const std::vector<SymbolPlan>& symbols, std::string& names) {
  std::string table = raw(Sym{});
  for (const SymbolPlan& each : symbols) {
    Sym symbol{};
    symbol.st_name = append_name(names, each.name);
    symbol.st_value = each.address;
    symbol.st_size = each.size;
    symbol.st_info = each.info;
    symbol.st_shndx = 1;
    table += raw(symbol);
  }
  return table;
}

template <class Phdr, class Shdr>
Phdr segment_over(const Shdr& section, uint32_t type) {
  Phdr segment{};
  segment.p_type = type;
  segment.p_flags = PF_R | ((section.sh_flags & SHF_WRITE) != 0 ? PF_W : 0) |
                    ((section.sh_flags & SHF_EXECINSTR) != 0 ? PF_X : 0);
  segment.p_offset = section.sh_offset;
  segment.p_vaddr = section.sh_addr;
  segment.p_filesz = segment.p_memsz = section.sh_size;
  return segment;
}

template <class Ehdr, class Phdr, class Shdr, class Sym>
std::string build(const ElfPlan& plan, uint8_t elf_class) {
  std::string file = raw(Ehdr{});
  std::string names(1, '\0');
  std::vector<Shdr> sections(1);
  std::vector<Phdr> segments;
  const auto add = [&](const SectionPlan& each) {
    Shdr& section = sections.emplace_back();
    section.sh_name = append_name(names, each.name);
    section.sh_type = each.type;
    section.sh_flags = each.flags;
    section.sh_addr = each.address;
    section.sh_offset = append_aligned(file, each.contents);
    section.sh_size = each.contents.size();
    if ((each.flags & SHF_ALLOC) != 0) segments.push_back(segment_over<Phdr>(section, PT_LOAD));
    if (each.other_segment != PT_NULL)
      segments.push_back(segment_over<Phdr>(section, each.other_segment));
  };
  std::ranges::for_each(plan.sections, add);
  add({".symtab", 0, symbol_table<Sym>(plan.symbols, names), 0, SHT_SYMTAB});
  sections.back().sh_link = sections.size();
  sections.back().sh_entsize = sizeof(Sym);
  add({"", 0, names + '\0', 0, SHT_STRTAB});

  Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_ident[EI_CLASS] = elf_class;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_type = plan.position_independent ? ET_DYN : ET_EXEC;
  header.e_machine = plan.arch->elf_machine;
  header.e_phoff = append_aligned(file, as_text(bytes_of(segments)));
  header.e_phentsize = sizeof(Phdr);
  header.e_phnum = segments.size();
  header.e_shoff = append_aligned(file, as_text(bytes_of(sections)));
  header.e_shentsize = sizeof(Shdr);
  header.e_shnum = sections.size();
  header.e_shstrndx = sections.size() - 1;
  return file.replace(0, sizeof header, raw(header));
}

}  // namespace

std::string build_elf(const ElfPlan& plan) {
  return plan.arch->word_size == 8
             ? build<Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym>(plan, ELFCLASS64)
             : build<Elf32_Ehdr, Elf32_Phdr, Elf32_Shdr, Elf32_Sym>(plan, ELFCLASS32);
}

File file_in_memory(std::string_view contents) {
  const auto copy = std::make_shared<std::vector<uint8_t>>(contents.begin(), contents.end());
  return {"input", *copy, copy};
}

}  // namespace unspool::fuzz
