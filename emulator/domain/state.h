// The abstract state of a frame at one instruction.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include "arch/arch.h"
#include "emulator/decode/instruction.h"
#include "emulator/domain/value.h"

namespace unspool {

// A word of the stack. One that is not listed holds unrelated data, or was never written.
struct Slot {
  Value address;
  Value contents;
  bool operator==(const Slot&) const = default;
};

// How many bytes a store of the whole value takes.
inline unsigned size_in_memory(const Arch& arch, Value value) {
  const bool is_register = value.is(Value::Kind::entry) && value.id() != kPc;
  return is_register ? arch.size_of(value.id()) : arch.word_size;
}

// The last comparison, while its operands are unchanged, or a bound that one put on a word of
// memory.
struct Comparison {
  enum class Kind : uint8_t {
    none,
    registers,
    with_constant,
    constant_with,
    memory,
    bounded_memory
  };
  Kind kind = Kind::none;
  Register left = kNoRegister;  // for memory, the base
  Register right = kNoRegister;
  uint16_t constant = 0;
  int32_t offset = 0;  // for memory
  bool operator==(const Comparison&) const = default;
};

class State {
 public:
  State() = default;

  // As the ABI has it at a function's first instruction, or as a call through `link` leaves it.
  static State at_entry(const Arch& arch, Register link = kNoRegister);

  // What `row` states, with nothing known beyond it. Nothing if the row gives no CFA.
  static std::optional<State> stated_by(const Arch& arch, const Row& row);

  Value operator[](Register reg) const { return registers_[reg]; }
  size_t register_count() const { return registers_.size(); }

  void set(Register reg, Value value, bool is_hearsay = false) {
    registers_[reg] = value;
    changed.insert(reg);
    hearsay_.erase(reg);
    if (is_hearsay) hearsay_.insert(reg);
    if (reg == comparison.left || reg == comparison.right) comparison = {};
  }

  // Whether a stack address is less than sure. It went through memory, where a callee could replace
  // it, or it has an index in it, which may be one from a path that cannot happen.
  bool is_hearsay(Register reg) const { return hearsay_.contains(reg); }

  std::span<const Slot> slots() const { return slots_; }
  Value load(Value address) const {
    for (const Slot& slot : slots_) {
      if (slot.address == address) return slot.contents;
    }
    return may_alias_a_slot(address) ? Value::lost() : Value::overwritten();
  }
  bool has_slot_at(Value address) const {
    return std::ranges::count(slots_, address, &Slot::address) > 0;
  }
  bool has_slots_on(Value base) const;

  // What a load from memory that is not followed may give. Once a value that an unwinder needs has
  // gone there, as to a jump buffer, it may come back.
  Value load_untracked() const { return has_escaped ? Value::lost() : Value::overwritten(); }

  // Whether `size` bytes at `address` hold the last copy of a value that an unwinder needs.
  bool holds_last_copy(Value address, unsigned size, const Arch& arch) const;

  // Forgets the slots that overlap `size` bytes at `address`, or with `maybe`, loses them.
  void erase(Value address, unsigned size, const Arch& arch, bool maybe = false);
  bool overlaps_saved_value(Value address, unsigned size, const Arch& arch) const;
  void insert(Value address, Value contents);

  // A call overwrites what is below the stack pointer.
  void erase_below_sp();

  // Code that has popped its whole frame may go on to build another, after a tail call within one
  // FDE. The old saves must not pass for those that it has yet to make.
  void start_frame() {
    if (std::exchange(has_left_frame, false)) erase_below_sp();
  }

  // Joins all but the stack pointer, which the caller has to name if the two differ.
  void join_with(const State& other);

  // The same, to force an end to a state that keeps changing. `earlier` may be from a path that has
  // since proved impossible, so what the two disagree on is lost, not overwritten.
  void widen_with(const State& earlier);

  // Whether nothing differs from the entry state but scratch registers, as at a tail call.
  bool is_like_entry(const Arch& arch) const;

  bool holds(Value value) const;  // in a register or a slot
  bool has_in_slot(Value value) const;
  bool has_saved_return_address() const;

  bool operator==(const State& other) const {
    return registers_ == other.registers_ && slots_ == other.slots_ && hearsay_ == other.hearsay_ &&
           comparison == other.comparison && has_escaped == other.has_escaped &&
           has_left_frame == other.has_left_frame;
  }

  Comparison comparison;
  bool has_escaped = false;     // see load_untracked()
  bool has_left_frame = false;  // see start_frame()

  // What was written since an observer last cleared it; kCfa stands for a slot.
  RegisterSet changed;
  void mark_all_changed() { changed = RegisterSet(~uint64_t{0}); }

 private:
  bool may_alias_a_slot(Value address) const;

  // Makes `location` yield `value`.
  void place(const Arch& arch, const Location& location, Value value);

  RegisterSet hearsay_;
  llvm::SmallVector<Value, 18> registers_;
  llvm::SmallVector<Slot, 10> slots_;  // by address
};

}  // namespace unspool
