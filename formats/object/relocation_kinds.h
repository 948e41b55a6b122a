// What each architecture's relocations mean, as data, after its ELF ABI:
//
//     field = target + addend - base
#pragma once

#include <map>
#include <vector>

#include "arch/arch.h"
#include "formats/object/field.h"

namespace unspool {

struct RelocationKind {
  enum class Target : uint8_t {
    symbol,
    branch,            // the symbol, or a stub that jumps to it
    exchanging_call,   // the same, for a call that can change the instruction set
    branch_or_symbol,  // as the x86 opcode before the field says
    slot,              // a word of the GOT that points to the symbol
    slot_with_addend,  // the addend goes into that word
    got,
    value_of_high_half  // what the relocation at the symbol came to
  };
  enum class Base : uint8_t {
    none,
    place,
    page,  // the difference is one of 4 KiB pages
    got,
    got_page,
    got_if_indexed,  // the GOT, unless the x86 operand before the field has no base register
  };
  enum class Operation : uint8_t { store, add, subtract };

  const Field* field = nullptr;  // null for a hint to the linker, or a number that is no address
  Target target = Target::symbol;
  Base base = Base::none;
  Operation operation = Operation::store;
  Mode mode = Mode::standard;  // of a branch
};

// Code that jumps to the address in a word of the GOT.
struct StubTemplate {
  struct Hole {
    uint8_t offset;
    uint32_t type;  // of a relocation against that word
    int8_t addend = 0;
  };
  std::string_view code;
  std::vector<Hole> holes;
};

struct RelocationKinds {
  std::map<uint32_t, RelocationKind> by_type;
  std::vector<StubTemplate> stubs;  // by Mode
};

const RelocationKinds& relocation_kinds(const Arch& arch);

}  // namespace unspool
