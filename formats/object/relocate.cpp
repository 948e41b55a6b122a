// Applying relocations.
//
// A branch to a symbol that no member defines goes through a stub and a word of the GOT, as it
// would in a shared library, so that the emulator sees an import with a name. So does one that
// cannot reach its target, or would arrive in the wrong instruction set.
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/Object/ELF.h>

#include "formats/object/linker.h"

namespace unspool {
namespace {

using namespace llvm::ELF;
using Target = RelocationKind::Target;
using Base = RelocationKind::Base;
using Operation = RelocationKind::Operation;

Address page_of(Address address) { return address & ~Address{0xfff}; }

// Whether x86 code that ends here has the opcode of `call`, `jmp` or a conditional jump last. The
// ModRM byte that would precede any other displacement is none of these.
bool ends_with_branch_opcode(Bytes code) {
  if (code.empty()) return false;
  if (code.back() == 0xe8 || code.back() == 0xe9) return true;
  return code.size() > 1 && code[code.size() - 2] == 0x0f && (code.back() & 0xf0) == 0x80;
}

// Whether it ends with the ModRM byte of an operand that is only a displacement.
bool ends_with_absolute_operand(Bytes code) {
  return !code.empty() && (code.back() & 0xc7) == 0x05;
}

const RelocationKind& kind_of(const ObjectFile& object, const ObjectSection& section,
                              const ObjectRelocation& relocation) {
  const auto& kinds = relocation_kinds(object.arch()).by_type;
  const auto found = kinds.find(relocation.type);
  if (found == kinds.end()) {
    fail("{}+{:#x} has a relocation that cannot be applied, {} ({}); pass the linked file",
         section.name, relocation.offset,
         llvm::object::getELFRelocationTypeName(object.arch().elf_machine, relocation.type).str(),
         relocation.type);
  }
  const Field* field = found->second.field;
  const uint64_t size = section.range.size();
  if (field != nullptr && (relocation.offset > size || field->size > size - relocation.offset))
    fail("damaged ELF file: a relocation is outside {}", section.name);
  return found->second;
}

void store(const RelocationKind& kind, std::span<uint8_t> place, uint64_t value) {
  if (kind.operation == Operation::add) value = kind.field->read(place) + value;
  if (kind.operation == Operation::subtract) value = kind.field->read(place) - value;
  kind.field->write(place, value);
}

int64_t addend_of(const ObjectRelocation& relocation, const RelocationKind& kind, Bytes place) {
  return relocation.addend ? *relocation.addend : kind.field->read(place);
}

}  // namespace

void check_relocations(const ObjectFile& object) {
  for (uint32_t index = 0; index < object.sections().size(); ++index) {
    const ObjectSection& section = object.sections()[index];
    if (!section.is_loaded()) continue;
    for (const ObjectRelocation& each : object.relocations_of(index))
      kind_of(object, section, each);
  }
}

void relocate_debug_section(const LinkedObjects::Member& member, uint32_t section,
                            std::span<uint8_t> contents) {
  for (const ObjectRelocation& relocation : member.object.relocations_of(section)) {
    const RelocationKind& kind =
        kind_of(member.object, member.object.sections()[section], relocation);
    if (kind.field == nullptr || kind.base != Base::none) continue;
    const std::span<uint8_t> place = contents.subspan(relocation.offset);
    store(kind, place,
          member.definitions[relocation.symbol].value_or(0) + addend_of(relocation, kind, place));
  }
}

void Linker::relocate(uint32_t member, uint32_t index) {
  const Member& owner = objects_.members_[member];
  const ObjectSection& section = owner.object.sections()[index];
  const std::vector<ObjectRelocation> relocations = owner.object.relocations_of(index);
  high_halves_.clear();
  // A low half may come before the high half that it refers to.
  for (const bool low_halves : {false, true}) {
    for (const ObjectRelocation& relocation : relocations) {
      const RelocationKind& kind = kinds_.by_type.at(relocation.type);
      if (kind.field == nullptr || (kind.target == Target::value_of_high_half) != low_halves)
        continue;
      apply({member, section, owner.addresses[index], relocation, kind});
    }
  }
}

void Linker::apply(const Site& site) {
  const RelocationKind& kind = site.kind;
  const uint32_t symbol = site.relocation.symbol;
  const Address place = site.address + site.relocation.offset;
  const Range rest{place, site.address + site.section.bytes.size()};
  const Bytes before = site.section.bytes.first(site.relocation.offset);
  const int64_t addend = addend_of(site.relocation, kind, bytes_at(rest));

  Address value = address_of(site.member, symbol) + addend;
  switch (kind.target) {
    case Target::symbol: break;
    case Target::branch:
    case Target::exchanging_call: return apply_branch(site, addend);
    case Target::branch_or_symbol:
      if (site.section.is_code() && ends_with_branch_opcode(before))
        return apply_branch(site, addend);
      break;
    case Target::slot: value = slot_for(site.member, symbol, 0) + addend; break;
    case Target::slot_with_addend: value = slot_for(site.member, symbol, addend); break;
    case Target::got: value = got_.begin + addend; break;
    case Target::value_of_high_half:
      value = high_halves_.lookup(low_bits(address_of(site.member, symbol), 32)) + addend;
      break;
  }
  const bool is_absolute = kind.base == Base::got_if_indexed && ends_with_absolute_operand(before);
  int64_t result = relative_to_base(value, is_absolute ? Base::none : kind.base, place);
  if (!kind.field->holds(result))
    result = relative_to_base(annexes_[site.member].nowhere, kind.base, place);
  if (kind.field->twist == Field::Twist::rounded) high_halves_[place] = result;
  store(kind, bytes_at(rest), result);
  if (site.relocation.type == arch_.relocations.absolute && !site.section.is_code())
    add_pointer(place, site.member, symbol, addend);
}

void Linker::apply_branch(const Site& site, int64_t addend) {
  const RelocationKind& kind = site.kind;
  const uint32_t symbol = site.relocation.symbol;
  const Address place = site.address + site.relocation.offset;
  const Range rest{place, site.address + site.section.bytes.size()};
  const uint8_t type = defined_types_[site.member][symbol];
  const std::optional<Address> definition = objects_.members_[site.member].definitions[symbol];
  const bool may_exchange = kind.target == Target::exchanging_call;

  // Only the symbol of a function says which instruction set it is in.
  CodeAddress target{definition.value_or(0), kind.mode};
  if (type == STT_FUNC) target = arch_.code_address(target.address);
  bool exchanges = type == STT_FUNC || !may_exchange ? target.mode != kind.mode
                                                     : call_exchanges(bytes_at(rest), kind.mode);
  int64_t displacement = relative_to_base(target.address + addend, kind.base, place);
  if (!definition || type == STT_GNU_IFUNC || (exchanges && !may_exchange) ||
      (!kind.field->holds(displacement) && type != STT_SECTION)) {
    displacement =
        relative_to_base(stub_for(site.member, symbol, kind.mode) + addend, kind.base, place);
    exchanges = false;
  }
  if (!kind.field->holds(displacement)) {
    fail("the branch at {}+{:#x} of {} cannot reach its target; pass the linked file",
         site.section.name, site.relocation.offset,
         objects_.members_[site.member].object.file().name());
  }
  if (may_exchange) displacement = choose_call(bytes_at(rest), kind.mode, exchanges, displacement);
  kind.field->write(bytes_at(rest), displacement);
}

int64_t Linker::relative_to_base(Address value, Base base, Address place) const {
  switch (base) {
    case Base::none: break;
    case Base::place: value -= place; break;
    case Base::page: value = page_of(value) - page_of(place); break;
    case Base::got:
    case Base::got_if_indexed: value -= got_.begin; break;
    case Base::got_page: value -= page_of(got_.begin); break;
  }
  return sign_extend(value, arch_.word_size * 8);
}

void Linker::add_pointer(Address place, uint32_t member, uint32_t symbol, int64_t addend) {
  const Member& owner = objects_.members_[member];
  const std::optional<Address> definition = owner.definitions[symbol];
  image_.relocations.push_back(
      {place, definition ? low_bits(*definition + addend, arch_.word_size * 8) : 0,
       owner.object.symbols()[symbol].name, Relocation::Kind::pointer,
       defined_types_[member][symbol] == STT_GNU_IFUNC});
}

Address Linker::slot_for(uint32_t member, uint32_t symbol, int64_t addend) {
  const Member& owner = objects_.members_[member];
  const std::optional<Address> definition = owner.definitions[symbol];
  const std::string_view name = owner.object.symbols()[symbol].name;
  const Address pointer = definition ? low_bits(*definition + addend, 32) : 0;
  Address& slot = slots_[{pointer, name}];
  if (slot != 0) return slot;
  slot = reserve(arch_.word_size, arch_.word_size);
  got_.end = slot + arch_.word_size;
  add_pointer(slot, member, symbol, addend);
  objects_.imports_.emplace_back(slot, name);
  return slot;
}

Address Linker::stub_for(uint32_t member, uint32_t symbol, Mode mode) {
  Address& stub = stubs_[{symbol, std::to_underlying(mode)}];
  if (stub != 0) return stub;
  const Address slot = slot_for(member, symbol, 0);
  const StubTemplate& form = kinds_.stubs[std::to_underlying(mode)];
  Range& stubs = annexes_[member].stubs;
  stub = stubs.end;
  stubs.end += form.code.size();
  std::ranges::copy(form.code, bytes_at({stub, stubs.end}).begin());
  for (const StubTemplate::Hole& hole : form.holes) {
    const RelocationKind& kind = kinds_.by_type.at(hole.type);
    const Address place = stub + hole.offset;
    kind.field->write(bytes_at({place, stubs.end}),
                      relative_to_base(slot + hole.addend, kind.base, place));
  }
  if (!arch_.has_one_mode())
    image_.symbols.push_back({{stub, stub}, "$", Symbol::Kind::mapping, false, mode});
  objects_.imports_.emplace_back(stub, objects_.members_[member].object.symbols()[symbol].name);
  return stub;
}

}  // namespace unspool
