// Giving each section and symbol an address.
//
// Each member's code comes first, then its stubs, so that even a short branch reaches them, then
// its data. After the members come the unwind tables, each joined into one, and last the GOT, which
// grows as relocations ask for words. What has no bytes lies below all this.
#include <llvm/ADT/StringMap.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/Support/MathExtras.h>

#include "formats/elf/elf_llvm.h"
#include "formats/object/linker.h"

namespace unspool {
namespace {

using namespace llvm::ELF;

// Code may use 32-bit addresses, so any number may be one. These are unlike the usual constants.
constexpr Range kWithoutBytes{0x1130'0000, 0x1220'0000};
constexpr Range kImage{0x1230'0000, 0x5000'0000};

constexpr uint64_t kGap = 16;  // so that no section runs on into the next
constexpr uint64_t kLargestAlignment = 256;
constexpr uint64_t kLargestStub = 16;

bool is_eh_frame(const ObjectSection& section) { return section.name == ".eh_frame"; }
bool is_sframe(const ObjectSection& section) { return section.name == ".sframe"; }

// The number of this section type means other things on other machines.
bool is_exidx(const ObjectSection& section) {
  return section.type == SHT_ARM_EXIDX && section.name.starts_with(".ARM.exidx");
}

bool has_bytes_in_memory(const ObjectSection& section) {
  return section.is_loaded() && section.type != SHT_NOBITS && section.type != SHT_NULL &&
         (section.flags & SHF_TLS) == 0;
}

bool is_defined(const ObjectFile& object, const ObjectSymbol& symbol) {
  if (symbol.section == ObjectSymbol::kAbsolute) return true;
  return symbol.section != ObjectSymbol::kUndefined &&
         (object.sections()[symbol.section].flags & SHF_TLS) == 0;
}

}  // namespace

std::string debug_name_of(const Section& section) {
  return section.name.starts_with(".zdebug") ? "." + std::string(section.name.substr(2))
                                             : std::string(section.name);
}

Linker::Linker(LinkedObjects& objects)
    : objects_(objects), arch_(objects.arch()), kinds_(relocation_kinds(arch_)) {}

ElfFile::Parts Linker::link() {
  const uint32_t count = objects_.members_.size();
  for (uint32_t member = 0; member < count; ++member) place_member(member);
  place_table(is_eh_frame, PT_NULL);
  place_table(is_sframe, PT_NULL);
  place_table(is_exidx, PT_ARM_EXIDX);
  place_the_rest();
  // Some code reaches the GOT's words from the start of its page.
  constexpr uint64_t kPageSize = 4096;
  got_.begin = got_.end = reserve(0, kPageSize);
  define_symbols();
  for (uint32_t member = 0; member < count; ++member) {
    stubs_.clear();
    const ObjectFile& object = objects_.members_[member].object;
    for (uint32_t section = 0; section < object.sections().size(); ++section) {
      if (has_bytes_in_memory(object.sections()[section])) relocate(member, section);
    }
  }
  return finish();
}

Address Linker::reserve(uint64_t size, uint64_t alignment) {
  const uint64_t offset = llvm::alignTo(memory_.size(), alignment);
  if (offset + size > kImage.size())
    fail("its code and data pass the limit of {} MiB", kImage.size() >> 20);
  memory_.resize(offset + size);
  return kImage.begin + offset;
}

std::span<uint8_t> Linker::bytes_at(Range range) {
  return std::span(memory_).subspan(range.begin - kImage.begin, range.size());
}

void Linker::place(uint32_t member, uint32_t index) {
  Member& owner = objects_.members_[member];
  const ObjectSection& section = owner.object.sections()[index];
  const Address address =
      reserve(section.bytes.size(),
              std::bit_floor(std::clamp<uint64_t>(section.alignment, 1, kLargestAlignment)));
  const Range range{address, address + section.bytes.size()};
  std::ranges::copy(section.bytes, bytes_at(range).begin());
  owner.addresses[index] = address;
  if (!range.empty()) objects_.placed_.push_back({range, member, index});
}

void Linker::add_section(Section section, uint32_t segment_type) {
  if (section.range.empty()) return;
  // Only the loader writes to these.
  const bool is_writable =
      (section.flags & SHF_WRITE) != 0 && !section.name.starts_with(".data.rel.ro");
  image_.sections.push_back(section);
  image_.segments.push_back({section.range, {}, PT_LOAD, is_writable ? PF_W : 0U});
  if (segment_type != PT_NULL) image_.segments.push_back({section.range, {}, segment_type});
}

void Linker::place_member(uint32_t member) {
  Member& owner = objects_.members_[member];
  const auto sections = owner.object.sections();
  owner.addresses.resize(sections.size());
  const auto place_all = [&](bool code) {
    for (uint32_t index = 0; index < sections.size(); ++index) {
      const ObjectSection& section = sections[index];
      if (!has_bytes_in_memory(section) || is_eh_frame(section) || is_sframe(section) ||
          is_exidx(section))
        continue;
      if (section.is_code() != code) continue;
      // An assembler may leave code without a stated alignment.
      reserve(0, kGap);
      place(member, index);
      const Address address = owner.addresses[index];
      add_section({section.name,
                   {address, address + section.bytes.size()},
                   {},
                   section.type,
                   section.flags},
                  PT_NULL);
      reserve(kGap, 1);
    }
  };
  place_all(true);
  const uint64_t room = owner.object.symbols().size() * kinds_.stubs.size() * kLargestStub;
  const Address nowhere = reserve(kGap, kGap);
  const Address stubs = reserve(room + kGap, kLargestStub);
  annexes_.push_back({{stubs, stubs}, nowhere});
  place_all(false);
}

// Its readers take one table, with nothing between the parts.
void Linker::place_table(FunctionRef<bool(const ObjectSection&)> is_part, uint32_t segment_type) {
  std::optional<Section> table;
  for (uint32_t member = 0; member < objects_.members_.size(); ++member) {
    Member& owner = objects_.members_[member];
    for (uint32_t index = 0; index < owner.object.sections().size(); ++index) {
      const ObjectSection& section = owner.object.sections()[index];
      if (!is_part(section) || !has_bytes_in_memory(section)) continue;
      place(member, index);
      const Address address = owner.addresses[index];
      if (!table) table = {section.name, {address, address}, {}, section.type, SHF_ALLOC};
      table->range.end = address + section.bytes.size();
    }
  }
  if (table) add_section(*table, segment_type);
  reserve(kGap, 1);
}

// Variables without a value, and what is never loaded.
void Linker::place_the_rest() {
  constexpr uint64_t kRoomForVariables = 1 << 12;
  uint64_t variables = 0;
  llvm::StringMap<uint64_t> joined_sizes;
  for (Member& member : objects_.members_) {
    for (uint32_t index = 0; index < member.addresses.size(); ++index) {
      const ObjectSection& section = member.object.sections()[index];
      if (has_bytes_in_memory(section)) continue;
      if (section.is_loaded()) {
        member.addresses[index] = kWithoutBytes.begin + variables % (kWithoutBytes.size() / 2);
        variables += llvm::alignTo(std::min(section.range.size(), kRoomForVariables), kGap);
        continue;
      }
      const auto [joined, is_first] = joined_sizes.try_emplace(debug_name_of(section));
      member.addresses[index] = joined->second;
      joined->second += section.range.size();
      // Each member says for itself which extensions it uses.
      if (is_first || section.name.ends_with(".attributes")) image_.sections.push_back(section);
    }
  }
}

Address Linker::address_of(uint32_t member, uint32_t symbol) const {
  const uint64_t room = kWithoutBytes.size() / 2;
  const Address undefined = kWithoutBytes.begin + room + symbol * kGap % room;
  return objects_.members_[member].definitions[symbol].value_or(symbol == 0 ? 0 : undefined);
}

// A member's own definition comes first. After that, a strong one, and the first of those.
void Linker::define_symbols() {
  struct Export {
    Address address;
    const ObjectSymbol* symbol;
  };
  llvm::DenseMap<llvm::StringRef, Export> exports;
  for (Member& member : objects_.members_) {
    for (const ObjectSymbol& symbol : member.object.symbols()) {
      std::optional<Address>& definition = member.definitions.emplace_back();
      if (!is_defined(member.object, symbol)) continue;
      const bool is_absolute = symbol.section == ObjectSymbol::kAbsolute;
      definition = symbol.value + (is_absolute ? 0 : member.addresses[symbol.section]);
      if (!is_absolute && member.object.sections()[symbol.section].is_loaded()) {
        add_symbol(arch_, {symbol.name, *definition, symbol.size, symbol.type, symbol.binding},
                   image_.symbols);
      }
      if (symbol.binding == STB_LOCAL) continue;
      Export& known = exports.try_emplace(symbol.name, Export{*definition, &symbol}).first->second;
      if (known.symbol->binding == STB_WEAK && symbol.binding != STB_WEAK)
        known = {*definition, &symbol};
    }
  }
  for (Member& member : objects_.members_) {
    std::vector<uint8_t>& types = defined_types_.emplace_back();
    for (const ObjectSymbol& symbol : member.object.symbols()) {
      std::optional<Address>& definition = member.definitions[types.size()];
      types.push_back(symbol.type);
      if (definition || symbol.binding == STB_LOCAL) continue;
      if (symbol.name == "_GLOBAL_OFFSET_TABLE_") definition = got_.begin;
      const auto found = exports.find(symbol.name);
      if (found == exports.end()) continue;
      definition = found->second.address;
      types.back() = found->second.symbol->type;
    }
  }
}

ElfFile::Parts Linker::finish() {
  for (const Annex& annex : annexes_)
    add_section({".plt", annex.stubs, {}, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR}, PT_NULL);
  add_section({".got", got_, {}, SHT_PROGBITS, SHF_ALLOC}, PT_NULL);
  for (Section& section : image_.sections) {
    if ((section.flags & SHF_ALLOC) != 0) section.bytes = bytes_at(section.range);
  }
  for (Segment& segment : image_.segments) segment.bytes = bytes_at(segment.range);
  std::ranges::stable_sort(image_.symbols, {}, [](const Symbol& each) { return each.range.begin; });
  std::ranges::stable_sort(image_.relocations, {}, &Relocation::place);
  std::ranges::sort(objects_.imports_);

  const auto memory = std::make_shared<std::vector<uint8_t>>(std::move(memory_));
  const File& source = objects_.file();
  image_.file = {.path = source.path, .bytes = *memory, .owner = memory, .member = source.member};
  image_.arch = &arch_;
  return std::move(image_);
}

}  // namespace unspool
