// ELF's records in either class, read into their 64-bit forms and written from them.
#pragma once

#include <elf.h>

#include <tuple>

#include "formats/write/byte_writer.h"

namespace unspool {

// Each record's 32-bit form, and its fields in either.
template <class Wide>
struct ElfRecord;

template <>
struct ElfRecord<Elf64_Ehdr> {
  using Narrow = Elf32_Ehdr;
  static auto fields(auto& r) {
    return std::tie(r.e_type, r.e_machine, r.e_version, r.e_entry, r.e_phoff, r.e_shoff, r.e_flags,
                    r.e_ehsize, r.e_phentsize, r.e_phnum, r.e_shentsize, r.e_shnum, r.e_shstrndx);
  }
};

template <>
struct ElfRecord<Elf64_Phdr> {
  using Narrow = Elf32_Phdr;
  static auto fields(auto& r) {
    return std::tie(r.p_type, r.p_flags, r.p_offset, r.p_vaddr, r.p_paddr, r.p_filesz, r.p_memsz,
                    r.p_align);
  }
};

template <>
struct ElfRecord<Elf64_Shdr> {
  using Narrow = Elf32_Shdr;
  static auto fields(auto& r) {
    return std::tie(r.sh_name, r.sh_type, r.sh_flags, r.sh_addr, r.sh_offset, r.sh_size, r.sh_link,
                    r.sh_info, r.sh_addralign, r.sh_entsize);
  }
};

template <>
struct ElfRecord<Elf64_Sym> {
  using Narrow = Elf32_Sym;
  static auto fields(auto& r) {
    return std::tie(r.st_name, r.st_info, r.st_other, r.st_shndx, r.st_value, r.st_size);
  }
};

template <class Wide, class To, class From>
To convert_record(const From& from) {
  To to{};
  ElfRecord<Wide>::fields(to) = ElfRecord<Wide>::fields(from);
  if constexpr (std::is_same_v<Wide, Elf64_Ehdr>) std::memcpy(to.e_ident, from.e_ident, EI_NIDENT);
  return to;
}

template <class Wide>
size_t size_of_record(bool is_64_bit) {
  return is_64_bit ? sizeof(Wide) : sizeof(typename ElfRecord<Wide>::Narrow);
}

template <class Wide>
Wide read_record(ByteReader& in, bool is_64_bit) {
  if (is_64_bit) return in.read<Wide>();
  return convert_record<Wide, Wide>(in.read<typename ElfRecord<Wide>::Narrow>());
}

template <class Wide>
void write_record(ByteWriter out, const Wide& record, bool is_64_bit) {
  if (is_64_bit) return out.write(record);
  out.write(convert_record<Wide, typename ElfRecord<Wide>::Narrow>(record));
}

}  // namespace unspool
