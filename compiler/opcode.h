// Between rows and opcodes, in both directions.
#pragma once

#include <span>

#include "arch/arch.h"
#include "runtime/table.h"

namespace unspool {

// An opcode with its moves. `opcode.moves` has their count, and no place in a table yet.
struct Lowered {
  uwt_opcode opcode{};
  std::array<uwt_move, UWT_MAX_MOVES> moves;

  static Lowered unsupported(Unsupported reason, Source source);
  static Lowered from_words(std::span<const uint32_t> words);

  bool has_moves() const { return opcode.command == UWT_BY_MOVES || opcode.command == UWT_SIGNAL; }
  unsigned move_count() const { return has_moves() ? opcode.moves : 0; }

  // The part in use, as a key for interning.
  std::span<const uint32_t> words() const {
    const size_t size = sizeof opcode + move_count() * sizeof(uwt_move);
    return {reinterpret_cast<const uint32_t*>(this), size / sizeof(uint32_t)};
  }
};

// Sets `lowered` to the opcode that recovers the caller's PC, SP and `tracked` registers as `row`
// says, or to an UWT_UNSUPPORTED one. A signal frame recovers every general register.
void lower(const Arch& arch, RegisterSet tracked, const Row& row, Lowered& lowered);

// What a step with this opcode does. An unsupported one gives an opaque CFA with the reason.
Row raise(const uwt_table& table, const uwt_opcode& opcode);

}  // namespace unspool
