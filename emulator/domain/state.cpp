// A state maps each register, and a few words of the stack, to a Value. Memory that it does not
// list holds unrelated data, so the join of two states keeps only the slots that both have. Every
// chain of joins is therefore finite: slots only go, and each value can only climb a short way.
#include "emulator/domain/state.h"

#include <llvm/ADT/STLExtras.h>

#include "emulator/decode/lifter.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

// Locals that hold pointers are many, and seldom matter.
constexpr size_t kMaxSlotsForLocals = 40;
constexpr size_t kMaxSlots = 96;

// It has a name that no instruction has.
Value unknown_pointer(Register reg) { return {Kind::foreign, (1U << Value::kIdBits) - 1 - reg, 0}; }

bool overlaps(const Slot& slot, Value address, unsigned size, const Arch& arch) {
  const unsigned slot_size = size_in_memory(arch, slot.contents);
  const int64_t distance = slot.address.offset() - address.offset();
  return slot.address.shares_base(address) && distance < size && -distance < slot_size;
}

}  // namespace

State State::at_entry(const Arch& arch, Register link) {
  State state;
  state.registers_.resize(arch.registers.size() + kTemporaries);
  for (const Register reg : arch.callee_saved) state.registers_[reg] = Value::entry(reg);
  state.place(arch, arch.entry_cfa, Value::cfa());
  state.place(arch, link == kNoRegister ? arch.entry_ra : Location::value(link),
              Value::return_address());
  if (const auto shadow = arch.shadow_stack_pointer)
    state.registers_[*shadow] = unknown_pointer(*shadow);
  return state;
}

void State::place(const Arch& arch, const Location& location, Value value) {
  const Register base = location.base;
  if (!location.has_base() || (base != kCfa && base >= arch.registers.size())) return;
  if (location.kind == Location::Kind::value) {
    if (base != kCfa) registers_[base] = value.with_offset(-int64_t{location.offset});
    return;
  }
  if (base != kCfa && !registers_[base].is_stack()) registers_[base] = unknown_pointer(base);
  const Value pointer = base == kCfa ? Value::cfa() : registers_[base];
  insert(pointer.with_offset(pointer.offset() + location.offset),
         value.with_offset(-location.addend));
}

std::optional<State> State::stated_by(const Arch& arch, const Row& row) {
  if (!row.cfa.has_base() || row.cfa.base >= arch.general_count || row.cfa.vector_granules != 0)
    return std::nullopt;
  State state;
  state.registers_.resize(arch.registers.size() + kTemporaries);
  // A register that is saved may or may not still hold its value.
  for (const Register reg : arch.all()) {
    const bool kept = arch.callee_saved.contains(reg) && !row.moved().contains(reg);
    state.registers_[reg] = kept ? Value::entry(reg) : Value::lost();
  }
  state.registers_[kSp] = unknown_pointer(kSp);
  state.place(arch, row.cfa, Value::cfa());
  state.place(arch, row.ra, Value::return_address(row.signed_ra, row.key));
  for (const Register reg : row.moved() & arch.callee_saved)
    state.place(arch, row[reg], Value::entry(reg));
  return state;
}

void State::erase(Value address, unsigned size, const Arch& arch, bool maybe) {
  for (auto* slot = slots_.begin(); slot != slots_.end();) {
    if (!overlaps(*slot, address, size, arch)) {
      ++slot;
      continue;
    }
    changed.insert(kCfa);
    if (maybe) {
      slot++->contents = Value::lost();
    } else {
      slot = slots_.erase(slot);
    }
  }
}

bool State::overlaps_saved_value(Value address, unsigned size, const Arch& arch) const {
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    const Value held = slot.contents;
    return (held.is_preserved() || held == Value::cfa() || held.is(Kind::lost)) &&
           overlaps(slot, address, size, arch);
  });
}

void State::insert(Value address, Value contents) {
  const bool matters = contents.is(Kind::entry) || contents.is_preserved() ||
                       contents == Value::cfa() || contents.is(Kind::distance);
  if (slots_.size() >= (matters ? kMaxSlots : kMaxSlotsForLocals)) {
    has_escaped |= contents.is_preserved();
    return;
  }
  const auto key = [](const Slot& slot) { return slot.address.sort_key(); };
  slots_.insert(std::ranges::lower_bound(slots_, address.sort_key(), {}, key), {address, contents});
}

void State::erase_below_sp() {
  const Value sp = registers_[kSp];
  const size_t before = slots_.size();
  llvm::erase_if(slots_, [&](const Slot& slot) {
    return slot.address.shares_base(sp) && slot.address.offset() < sp.offset();
  });
  if (slots_.size() != before) changed.insert(kCfa);
}

void State::join_with(const State& other) {
  for (size_t reg = kSp + 1; reg < registers_.size(); ++reg) {
    if (registers_[reg] != other.registers_[reg])
      registers_[reg] = join(registers_[reg], other.registers_[reg]);
  }
  hearsay_ |= other.hearsay_;
  has_escaped |= other.has_escaped;
  has_left_frame |= other.has_left_frame;
  if (comparison != other.comparison) comparison = {};

  const Slot* theirs = other.slots_.begin();
  Slot* kept = slots_.begin();
  for (const Slot& slot : slots_) {
    while (theirs != other.slots_.end() && theirs->address.sort_key() < slot.address.sort_key())
      ++theirs;
    if (theirs == other.slots_.end() || theirs->address != slot.address) continue;
    const Value contents = join(slot.contents, theirs->contents);
    if (contents != Value::overwritten()) *kept++ = {slot.address, contents};
  }
  slots_.truncate(kept - slots_.begin());
}

void State::widen_with(const State& earlier) {
  const State fresh = *this;
  join_with(earlier);
  const auto matters = [](Value value) {
    return value.is_preserved() || value.is_stack() || value.is(Kind::lost);
  };
  for (size_t reg = kSp + 1; reg < registers_.size(); ++reg) {
    if (registers_[reg].is(Kind::overwritten) && (matters(fresh[reg]) || matters(earlier[reg])))
      registers_[reg] = Value::lost();
  }
  for (const State* side : {&fresh, &earlier}) {
    for (const Slot& slot : side->slots_) {
      const bool is_save = slot.contents.is_preserved() || slot.contents.is(Kind::lost);
      if (is_save && !has_slot_at(slot.address)) insert(slot.address, Value::lost());
    }
  }
}

// An address that is known only by a name may be that of any slot. One that was aligned or indexed
// may be that of a slot which was reached in the same way by another instruction.
bool State::may_alias_a_slot(Value address) const {
  if (address.is(Kind::merged) || address.is(Kind::foreign)) return true;
  if (!address.is(Kind::dynamic)) return false;
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    return slot.address.is(Kind::dynamic) && !slot.address.shares_base(address) &&
           (slot.contents.is_preserved() || slot.contents.is(Kind::stack));
  });
}

bool State::has_slots_on(Value base) const {
  return std::ranges::any_of(slots_,
                             [&](const Slot& slot) { return slot.address.shares_base(base); });
}

bool State::holds_last_copy(Value address, unsigned size, const Arch& arch) const {
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    return slot.contents.is_preserved() && overlaps(slot, address, size, arch) &&
           std::ranges::count(registers_, slot.contents) == 0 &&
           std::ranges::count(slots_, slot.contents, &Slot::contents) == 1;
  });
}

bool State::holds(Value value) const {
  return std::ranges::count(registers_, value) > 0 || has_in_slot(value);
}

bool State::is_like_entry(const Arch& arch) const {
  const Location& ra = arch.entry_ra;
  const Value return_address = ra.base == kCfa ? load(Value::cfa(ra.offset)) : registers_[ra.base];
  return registers_[kSp] == Value::cfa(-arch.entry_cfa.offset) &&
         return_address == Value::return_address();
}

bool State::has_in_slot(Value value) const {
  return std::ranges::count(slots_, value, &Slot::contents) > 0;
}

bool State::has_saved_return_address() const {
  return std::ranges::any_of(slots_,
                             [](const Slot& slot) { return slot.contents.is_return_address(); });
}

}  // namespace unspool
