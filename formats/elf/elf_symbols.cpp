// An ELF file's symbols and dynamic relocations.
#include <numeric>

#include "formats/elf/elf_file.h"
#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

using namespace llvm::ELF;

template <class T>
llvm::ArrayRef<T> array_in(Bytes bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(T) != 0) {
    fail("damaged ELF file: a table is misaligned");
  }
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

template <class Layout>
struct SymbolTable {
  llvm::ArrayRef<typename Layout::Sym> entries;
  std::string_view strings;

  std::string_view name_of(const typename Layout::Sym& entry) const {
    return string_at(strings, entry.st_name);
  }
};

// Through the dynamic section, which a file has even without section headers. It does not say how
// many symbols there are, so `entries` runs to the end of the segment.
template <class Layout>
SymbolTable<Layout> dynamic_symbols(const ElfFile& file) {
  const auto entries = file.dynamic_value(DT_SYMTAB);
  const auto strings = file.dynamic_value(DT_STRTAB);
  if (!entries || !strings) return {};
  return {array_in<typename Layout::Sym>(file.bytes_at(*entries)),
          as_text(file.bytes_at(*strings))};
}

// Only the hash tables say. LLVM's reader of them runs past the end of a damaged one.
uint64_t count_dynamic_symbols(const ElfFile& file) {
  if (const auto hash = file.dynamic_value(DT_HASH))
    return ByteReader(file.bytes_at(*hash), 4).u32();
  const auto hash = file.dynamic_value(DT_GNU_HASH);
  if (!hash) return 0;
  ByteReader table(file.bytes_at(*hash));
  const auto [buckets, unhashed, filter_words, shift] = table.read<std::array<uint32_t, 4>>();
  table.skip(uint64_t{filter_words} * file.arch().word_size);
  // Each bucket names the first symbol of a chain, and an odd hash ends a chain.
  uint64_t last = 0;
  for (uint32_t i = 0; i < buckets; ++i) last = std::max<uint64_t>(last, table.u32());
  if (last < unhashed) return unhashed;
  for (table.skip((last - unhashed) * sizeof(uint32_t)); table.u32() % 2 == 0;) ++last;
  return last + 1;
}

template <class Layout>
void add_symbols(const Arch& arch, const SymbolTable<Layout>& table, std::vector<Symbol>& symbols) {
  symbols.reserve(symbols.size() + table.entries.size());
  for (const auto& entry : table.entries) {
    if (entry.isUndefined() || entry.isAbsolute()) continue;
    add_symbol(
        arch,
        {table.name_of(entry), entry.st_value, entry.st_size, entry.getType(), entry.getBinding()},
        symbols);
  }
}

// A stable radix sort, since a walk waits for this. It skips the digits in
// which no two addresses differ.
void sort_by_address(std::vector<Symbol>& symbols) {
  constexpr unsigned kDigitBits = 11;
  Address differences = 0;
  for (const Symbol& each : symbols) differences |= each.range.begin ^ symbols[0].range.begin;
  std::vector<Symbol> sorted(symbols.size());
  while (differences != 0) {
    const unsigned shift = std::countr_zero(differences);
    const auto digit = [&](const Symbol& each) {
      return low_bits(each.range.begin >> shift, kDigitBits);
    };
    std::array<size_t, 1 << kDigitBits> places{};
    for (const Symbol& each : symbols) ++places[digit(each)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const Symbol& each : symbols) sorted[places[digit(each)]++] = each;
    symbols.swap(sorted);
    differences = differences >> shift >> kDigitBits << kDigitBits << shift;
  }
}

template <class Layout>
class RelocationReader {
 public:
  RelocationReader(const ElfFile& file, std::vector<Relocation>& relocations)
      : file_(file), relocations_(relocations), symbols_(dynamic_symbols<Layout>(file)) {}

  void read(Bytes table, int64_t format) {
    // The table of calls comes after the largest, and must not make it move.
    if (relocations_.empty()) relocations_.reserve(table.size() / sizeof(typename Layout::Rel) * 2);
    if (format == DT_RELA) {
      for (const auto& entry : array_in<typename Layout::Rela>(table)) add(entry, entry.r_addend);
    } else if (format == DT_REL) {
      for (const auto& entry : array_in<typename Layout::Rel>(table)) add_in_place(entry);
    } else if (!table.empty()) {
      read_packed(array_in<typename Layout::Relr>(table));
    }
  }

  void read_dynamic(int64_t address_tag, int64_t size_tag, int64_t format) {
    const auto address = file_.dynamic_value(address_tag);
    const uint64_t size = file_.dynamic_value(size_tag).value_or(0);
    if (address && size != 0) read(slice(file_.bytes_at(*address), 0, size), format);
  }

 private:
  // Each bit names a word of the file, so there cannot be more of them than there are words.
  void read_packed(llvm::ArrayRef<typename Layout::Relr> table) {
    const Bytes bytes = file_.file().bytes;
    uint64_t count = 0;
    for (const uint64_t word : table) count += word % 2 == 0 ? 1 : std::popcount(word) - 1;
    if (count > bytes.size() / sizeof table[0]) fail("damaged ELF file: too many relocations");
    for (const auto& entry : parse_elf<Layout>(bytes).decode_relrs(table)) add_in_place(entry);
  }

  void add_in_place(const typename Layout::Rel& entry) {
    const Bytes place = file_.bytes_at(entry.r_offset);
    const unsigned word_size = file_.arch().word_size;
    add(entry, place.size() < word_size ? 0 : ByteReader(place).sized(word_size));
  }

  void add(const typename Layout::Rel& entry, uint64_t addend) {
    const RelocationTypes& types = file_.arch().relocations;
    const uint32_t type = entry.getType(false);
    Relocation relocation{
        entry.r_offset, 0, {}, Relocation::Kind::pointer, type == types.irelative};
    if (type == 0) return;
    if (type == types.relative || type == types.irelative) {
      relocation.target = addend;
    } else if (type != types.absolute && type != types.global_data && type != types.jump_slot) {
      relocation.kind = Relocation::Kind::other;
    } else if (entry.getSymbol(false) < symbols_.entries.size()) {
      const auto& symbol = symbols_.entries[entry.getSymbol(false)];
      relocation.symbol = symbols_.name_of(symbol);
      relocation.resolver = symbol.getType() == STT_GNU_IFUNC;
      if (!symbol.isUndefined()) {
        relocation.target = symbol.st_value + (type == types.absolute ? addend : 0);
      }
    }
    if (type == types.jump_slot) relocation.kind = Relocation::Kind::lazy_call;
    relocation.target = low_bits(relocation.target, file_.arch().word_size * 8);
    relocations_.push_back(relocation);
  }

  const ElfFile& file_;
  std::vector<Relocation>& relocations_;
  SymbolTable<Layout> symbols_;
};

}  // namespace

void add_symbol(const Arch& arch, const ElfSymbol& symbol, std::vector<Symbol>& symbols) {
  const std::string_view name = symbol.name;
  Symbol::Kind kind = name.starts_with('$') ? Symbol::Kind::mapping : Symbol::Kind::label;
  if (symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC) {
    kind = Symbol::Kind::function;
  } else if (symbol.type == STT_OBJECT) {
    kind = Symbol::Kind::object;
  } else if (symbol.type != STT_NOTYPE || name.empty() || name.starts_with(".L")) {
    return;
  }
  CodeAddress start{symbol.value};
  if (kind == Symbol::Kind::function) start = arch.code_address(symbol.value);
  // "$d" starts data; "$a", "$t" and "$x" start code.
  const bool is_mapping = kind == Symbol::Kind::mapping;
  if (is_mapping && arch.has_thumb && name.starts_with("$t")) start.mode = Mode::alternate;
  const uint64_t size = std::min<uint64_t>(symbol.size, ~start.address);
  symbols.push_back({{start.address, start.address + size},
                     name,
                     kind,
                     symbol.binding != STB_LOCAL,
                     start.mode,
                     is_mapping && name.starts_with("$d")});
}

template <class Layout>
void ElfFile::read_symbols() const {
  const auto elf = parse_elf<Layout>(file_.bytes);
  const auto sections = value_or_fail(elf.sections());
  for (const uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const auto table = llvm::find_if(sections, [&](auto& each) { return each.sh_type == type; });
    if (table == sections.end()) continue;
    add_symbols<Layout>(
        *arch_, {value_or_fail(elf.symbols(table)), string_table(elf, table->sh_link)}, symbols_);
  }
  if (sections.empty()) {
    auto table = dynamic_symbols<Layout>(*this);
    table.entries = table.entries.take_front(count_dynamic_symbols(*this));
    add_symbols(*arch_, table, symbols_);
  }
  sort_by_address(symbols_);
}

template <class Layout>
void ElfFile::read_relocations() const {
  RelocationReader<Layout> reader(*this, relocations_);
  reader.read_dynamic(DT_RELR, DT_RELRSZ, DT_RELR);
  reader.read_dynamic(DT_REL, DT_RELSZ, DT_REL);
  reader.read_dynamic(DT_RELA, DT_RELASZ, DT_RELA);
  reader.read_dynamic(DT_JMPREL, DT_PLTRELSZ,
                      dynamic_value(DT_PLTREL) == DT_REL ? DT_REL : DT_RELA);
  if (find_segment(PT_DYNAMIC) == nullptr) {
    // A static program applies its own, for ifuncs.
    for (const Section& section : sections_) {
      if ((section.flags & SHF_ALLOC) == 0) continue;
      if (section.type == SHT_RELA) reader.read(section.bytes, DT_RELA);
      if (section.type == SHT_REL) reader.read(section.bytes, DT_REL);
    }
  }
  // Linkers put the relative ones first and in order, and those are nearly all.
  const auto rest = std::ranges::is_sorted_until(relocations_, {}, &Relocation::place);
  std::ranges::stable_sort(rest, relocations_.end(), {}, &Relocation::place);
  std::ranges::inplace_merge(relocations_, rest, {}, &Relocation::place);
}

const std::vector<Symbol>& ElfFile::symbols() const {
  std::call_once(symbols_read_, [&] {
    arch_->word_size == 8 ? read_symbols<llvm::object::ELF64LE>()
                          : read_symbols<llvm::object::ELF32LE>();
  });
  return symbols_;
}

const std::vector<Relocation>& ElfFile::relocations() const {
  std::call_once(relocations_read_, [&] {
    arch_->word_size == 8 ? read_relocations<llvm::object::ELF64LE>()
                          : read_relocations<llvm::object::ELF32LE>();
  });
  return relocations_;
}

const Relocation* ElfFile::relocation_at(Address place) const {
  const auto found = std::ranges::lower_bound(relocations(), place, {}, &Relocation::place);
  return found != relocations().end() && found->place == place ? &*found : nullptr;
}

std::optional<Address> ElfFile::pointer_at(Address place) const {
  if (const Relocation* relocation = relocation_at(place)) {
    if (relocation->target == 0 || relocation->resolver) return std::nullopt;
    return relocation->target;
  }
  const Bytes bytes = bytes_at(place);
  if (bytes.size() < arch_->word_size) return std::nullopt;
  return ByteReader(bytes).sized(arch_->word_size);
}

}  // namespace unspool
