#include "formats/object/object_file.h"

#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

using namespace llvm::ELF;

template <class T>
llvm::ArrayRef<T> entries_in(Bytes table) {
  static_assert(alignof(T) == 1, "a member of an archive is not aligned");
  return {reinterpret_cast<const T*>(table.data()), table.size() / sizeof(T)};
}

template <class Layout>
uint64_t size_when_decompressed(const Section& section) {
  if ((section.flags & SHF_COMPRESSED) != 0)
    return ByteReader(section.bytes).read<typename Layout::Chdr>().ch_size;
  if (!section.name.starts_with(".zdebug")) return section.range.size();
  return std::byteswap(ByteReader(section.bytes, std::string_view("ZLIB").size()).u64());
}

}  // namespace

bool ObjectSection::is_loaded() const { return (flags & SHF_ALLOC) != 0; }

bool ObjectSection::is_code() const {
  return is_loaded() && (flags & SHF_EXECINSTR) != 0 && !bytes.empty();
}

bool is_object_file(Bytes start) {
  return has_elf_magic(start) && start.size() >= EI_NIDENT + sizeof(uint16_t) &&
         ByteReader(start, EI_NIDENT).u16() == ET_REL;
}

ObjectFile::ObjectFile(File file) : file_(std::move(file)) {
  const unsigned word_size = word_size_of_elf(file_.bytes);
  if (!is_object_file(file_.bytes)) throw NotABinary("is not a relocatable object");
  if (word_size == 8) {
    read<llvm::object::ELF64LE>();
  } else {
    read<llvm::object::ELF32LE>();
  }
  const auto is_lto = [](const Section& each) { return each.name.starts_with(".gnu.lto_"); };
  if (std::ranges::any_of(sections_, is_lto) &&
      std::ranges::count(symbols_, "__gnu_lto_slim", &ObjectSymbol::name) > 0) {
    throw NotABinary(
        "is a slim LTO object, without machine code; pass the program or shared library linked "
        "from it, or compile with -ffat-lto-objects");
  }
}

template <class Layout>
void ObjectFile::read() {
  const auto elf = parse_elf<Layout>(file_.bytes);
  arch_ = &arch_of_elf(elf.getHeader().e_machine, sizeof(typename Layout::uint));
  const auto headers = value_or_fail(elf.sections());
  if (headers.empty()) fail("damaged ELF file: it has no sections");
  const uint32_t names_index = elf.getHeader().e_shstrndx;
  const std::string_view names =
      string_table(elf, names_index == SHN_XINDEX ? uint32_t{headers[0].sh_link} : names_index);

  uint64_t stored = 0;
  Bytes large_indices;
  for (const auto& header : headers) {
    const bool has_bytes = header.sh_type != SHT_NOBITS && header.sh_type != SHT_NULL;
    Section section{string_at(names, header.sh_name),
                    {0, header.sh_size},
                    has_bytes ? slice(file_.bytes, header.sh_offset, header.sh_size) : Bytes(),
                    header.sh_type,
                    header.sh_flags};
    if ((section.flags & SHF_ALLOC) == 0)
      section.range.end = size_when_decompressed<Layout>(section);
    if (section.type == SHT_SYMTAB_SHNDX) large_indices = section.bytes;
    if (section.type == SHT_CREL) fail("has compact relocations; assemble it without --crel");
    stored += section.bytes.size();
    sections_.push_back({section, header.sh_addralign});
  }
  if (stored > file_.bytes.size()) fail("damaged ELF file: its sections overlap");

  for (const auto& [index, header] : llvm::enumerate(headers)) {
    if (header.sh_type != SHT_REL && header.sh_type != SHT_RELA) continue;
    if (header.sh_info >= sections_.size() || sections_[header.sh_info].relocation_table != 0)
      fail("damaged ELF file: {} has no section of its own to relocate", sections_[index].name);
    sections_[header.sh_info].relocation_table = index;
  }

  const auto table = llvm::find_if(headers, [](auto& each) { return each.sh_type == SHT_SYMTAB; });
  if (table == headers.end()) return;
  const std::string_view strings = string_table(elf, table->sh_link);
  for (const auto& entry : value_or_fail(elf.symbols(table))) {
    uint32_t section = entry.st_shndx;
    if (section == SHN_XINDEX) {
      section = ByteReader(large_indices, symbols_.size() * sizeof section).u32();
    } else if (section >= SHN_LORESERVE) {
      section = ObjectSymbol::kUndefined;
    }
    if (section >= sections_.size()) fail("damaged ELF file: a symbol is in no section");
    symbols_.push_back({string_at(strings, entry.st_name), entry.st_value, entry.st_size,
                        entry.isAbsolute() ? ObjectSymbol::kAbsolute : section, entry.getType(),
                        entry.getBinding()});
  }
}

template <class Layout>
std::vector<ObjectRelocation> ObjectFile::read_relocations(const ObjectSection& table) const {
  std::vector<ObjectRelocation> relocations;
  const auto add = [&](const auto& entry, std::optional<int64_t> addend) {
    if (entry.getSymbol(false) >= symbols_.size())
      fail("damaged ELF file: {} names a symbol that does not exist", table.name);
    relocations.push_back({entry.r_offset, entry.getType(false), entry.getSymbol(false), addend});
  };
  if (table.type == SHT_RELA) {
    for (const auto& entry : entries_in<typename Layout::Rela>(table.bytes))
      add(entry, int64_t{entry.r_addend});
  } else {
    for (const auto& entry : entries_in<typename Layout::Rel>(table.bytes)) add(entry, {});
  }
  return relocations;
}

File ObjectFile::contents_of(uint32_t section) const {
  return decompressed(file_, sections_[section], arch_->word_size);
}

std::vector<ObjectRelocation> ObjectFile::relocations_of(uint32_t section) const {
  const uint32_t table = sections_[section].relocation_table;
  if (table == 0) return {};
  return arch_->word_size == 8 ? read_relocations<llvm::object::ELF64LE>(sections_[table])
                               : read_relocations<llvm::object::ELF32LE>(sections_[table]);
}

}  // namespace unspool
