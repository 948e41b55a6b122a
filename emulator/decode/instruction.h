// The small vocabulary between the decoders, which know architectures, and the engine, which does
// not.
#pragma once

#include <algorithm>
#include <span>

#include "arch/register.h"
#include "base/address.h"

namespace unspool {

// In the order of ARM's encoding, where flipping the low bit gives the opposite.
enum class Condition : uint8_t {
  equal,
  not_equal,
  above_or_equal,  // unsigned, as are the other aboves and belows
  below,
  negative,
  not_negative,
  overflow,
  no_overflow,
  above,
  below_or_equal,
  greater_or_equal,
  less,
  greater,
  less_or_equal,
  always,
  never,
  unknown,  // a test of something that the engine does not follow
  not_unknown,
};

constexpr Condition operator!(Condition condition) {
  return static_cast<Condition>(static_cast<uint8_t>(condition) ^ 1);
}

// An operand that is kNoRegister counts as zero.
struct Effect {
  enum class Op : uint8_t {
    add,          // to = a + (b << amount) + constant
    subtract,     // to = a - (b << amount)
    multiply,     // to = a * b
    add_vectors,  // to = a + constant * VG
    address,      // to = (the instruction's address, less its low `amount` bits) + constant
    mask,         // to = a & constant
    mark_thumb,   // to = a | 1
    shift_right,  // to = a >> amount, unsigned
    rotate,       // to = a, rotated left by `amount` bits within a word
    insert,       // to = a, with the 16 bits of `constant` from bit `amount` up
    zero_extend,  // to = the low `amount` bytes of a
    sign_extend,
    load,  // to = `amount` bytes at a + constant
    load_signed,
    store,           // `amount` bytes at a + constant = b, or other data if there is no b
    maybe_store,     // any of `amount` bytes at a + constant may change; with b, b times as many
    select,          // to = a or b
    data,            // `to` gets unrelated data
    lose,            // `to` gets a value that may matter, from somewhere that is not followed
    compare,         // the flags describe a - b, or a - constant, in `amount` bytes
    compare_memory,  // the flags describe (what is at a + constant) - amount
    // `to` gains a pointer-authentication code, made with the Key `amount` and the modifier a. If
    // `constant` is 1, there is a second modifier: as a rule, the signing instruction's address.
    sign_pointer,
    strip_pointer,  // `to` loses its code, which must have been made that way
  };

  enum Key : uint16_t { kKeyA, kKeyB, kDataKey, kAnyKey };  // NOLINT(performance-enum-size)
  static constexpr uint16_t kUnbounded = UINT16_MAX;        // for a store that has no known end

  Effect(Op kind, Register result, Register left = kNoRegister, Register right = kNoRegister,
         uint16_t size = 0, int64_t number = 0)
      : op(kind), to(result), a(left), b(right), amount(size), constant(number) {}

  Op op;
  Register to = kNoRegister;
  Register a = kNoRegister;
  Register b = kNoRegister;
  uint16_t amount = 0;
  bool is_displaced = false;  // `constant` gains the displacement of the instruction
  bool is_partial = false;    // an `address` that a later instruction will complete
  int64_t constant = 0;
};

enum class Flow : uint8_t { next, jump, call, ret, trap, undecodable };

// What an instruction does, wherever it is.
struct Instruction {
  uint8_t size = 0;
  Flow flow = Flow::next;
  Condition condition = Condition::always;  // for the effects and the flow alike
  Register target = kNoRegister;            // holds the destination, after the effects
  Register link = kNoRegister;              // gets a call's return address, unless it is pushed
  Register other_link = kNoRegister;  // a jump through this is a return, if the call was through it
  uint8_t it_block = 0;               // the state that Thumb's IT instruction sets up
  uint16_t pops = 0;                  // argument bytes that a return removes
  bool sets_flags : 1 = false;
  bool is_nop : 1 = false;
  bool switches_mode : 1 = false;  // between ARM and Thumb
  bool keeps_mode : 1 = false;     // bit 0 of `target` does not choose the mode
  bool uses_address : 1 = false;   // has an Op::address
  bool is_exotic : 1 = false;      // compilers never emit it, so these bytes may be data
  int32_t distance = 0;            // to the destination, if there is no `target`
  RegisterSet overwrites;          // get unrelated data, after the effects
  std::span<const Effect> effects;

  bool is_direct() const { return target == kNoRegister; }
  bool is_nonsense() const { return flow == Flow::undecodable || is_exotic; }
  bool stores() const { return std::ranges::count(effects, Effect::Op::store, &Effect::op) > 0; }
};

// LLVM's hash tables keep the two highest keys for themselves. No code is in the last page, so a
// branch to one of them is as good as one to just below.
constexpr Address as_destination(Address address) { return std::min(address, ~Address{2}); }

// An instruction in its place.
struct Located {
  Address address;
  const Instruction* instruction;
  int32_t displacement;  // adds to `distance` and to displaced effects
  Condition condition;   // the instruction's own, or that of its IT block
  Mode mode;
  bool sets_flags;
  uint8_t size;

  const Instruction* operator->() const { return instruction; }
  Address end() const { return address + size; }
  CodeAddress next() const { return {end(), mode}; }
  bool is_conditional() const { return condition != Condition::always; }

  CodeAddress destination() const {
    const int64_t distance = int64_t{instruction->distance} + displacement;
    if (!instruction->switches_mode) return {as_destination(address + distance), mode};
    return {as_destination((address & ~Address{3}) + distance),
            mode == Mode::standard ? Mode::alternate : Mode::standard};
  }
};

}  // namespace unspool
