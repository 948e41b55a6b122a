#include "emulator/domain/state.h"

#include <llvm/ADT/STLExtras.h>

#include "emulator/decode/lifter.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

// Locals that hold pointers are many, and seldom matter.
constexpr size_t kMaxSlotsForLocals = 40;
constexpr size_t kMaxSlots = 96;

bool overlaps(const Slot& slot, Value address, unsigned size, const Arch& arch) {
  const unsigned slot_size = slot.contents.is(Kind::entry) && slot.contents.id() != kPc
                                 ? arch.size_of(slot.contents.id())
                                 : arch.word_size;
  const int64_t distance = slot.address.offset() - address.offset();
  return slot.address.shares_base(address) && distance < size && -distance < slot_size;
}

}  // namespace

State State::at_entry(const Arch& arch) {
  State state;
  state.registers_.resize(arch.registers.size() + kTemporaries);
  for (const Register reg : arch.callee_saved) state.registers_[reg] = Value::entry(reg);
  if (arch.link_register) {
    state.registers_[kSp] = Value::cfa();
    state.registers_[*arch.link_register] = Value::return_address();
  } else {
    state.registers_[kSp] = Value::cfa(-arch.word_size);
    state.insert(state[kSp], Value::return_address());
  }
  return state;
}

std::optional<State> State::claimed_by(const Arch& arch, const Row& row) {
  if (!row.cfa.has_base() || row.cfa.base >= arch.general_count || row.cfa.vector_granules != 0)
    return std::nullopt;
  State state;
  state.registers_.resize(arch.registers.size() + kTemporaries);
  // A register that is saved may or may not still hold its value.
  for (const Register reg : arch.all()) {
    const bool kept = arch.callee_saved.contains(reg) && !row.moved().contains(reg);
    state.registers_[reg] = kept ? Value::entry(reg) : Value::lost();
  }
  // Names that no instruction has.
  const auto unknown_pointer = [](Register reg) {
    return Value(Kind::foreign, (1U << Value::kIdBits) - 1 - reg, 0);
  };
  state.registers_[kSp] = unknown_pointer(kSp);

  const auto place = [&](const Location& location, Value value) {
    if (!location.has_base() || (location.base != kCfa && location.base >= arch.registers.size()))
      return;
    if (location.kind == Location::Kind::value) {
      if (location.base != kCfa)
        state.registers_[location.base] = value.with_offset(-int64_t{location.offset});
      return;
    }
    if (location.base != kCfa && !state[location.base].is_stack())
      state.registers_[location.base] = unknown_pointer(location.base);
    const Value base = location.base == kCfa ? Value::cfa() : state[location.base];
    state.insert(base.with_offset(base.offset() + location.offset),
                 value.with_offset(-location.addend));
  };
  place(row.cfa, Value::cfa());
  place(row.ra, Value::return_address(row.signed_ra));
  for (const Register reg : row.moved() & arch.callee_saved) place(row[reg], Value::entry(reg));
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
    return (slot.contents.is_preserved() || slot.contents == Value::cfa()) &&
           overlaps(slot, address, size, arch);
  });
}

void State::insert(Value address, Value contents) {
  const bool matters =
      contents.is(Kind::entry) || contents.is_preserved() || contents == Value::cfa();
  if (slots_.size() >= (matters ? kMaxSlots : kMaxSlotsForLocals)) return;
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
  if (comparison != other.comparison) comparison = {};

  const Slot* theirs = other.slots_.begin();
  Slot* kept = slots_.begin();
  for (const Slot& slot : slots_) {
    while (theirs != other.slots_.end() && theirs->address.sort_key() < slot.address.sort_key())
      ++theirs;
    if (theirs == other.slots_.end() || theirs->address != slot.address) continue;
    const Value contents = join(slot.contents, theirs->contents);
    if (contents != Value()) *kept++ = {slot.address, contents};
  }
  slots_.truncate(kept - slots_.begin());
}

bool State::keeps_callee_saved(const Arch& arch) const {
  for (const Register reg : arch.callee_saved) {
    if (registers_[reg] != Value::entry(reg)) return false;
  }
  return true;
}

bool State::is_like_entry(const Arch& arch) const {
  const Value sp = registers_[kSp];
  const Value return_address = arch.link_register ? registers_[*arch.link_register] : load(sp);
  return sp == Value::cfa(arch.link_register ? 0 : -arch.word_size) &&
         return_address == Value::return_address();
}

bool State::is_balanced(const Arch& arch, unsigned pops) const {
  return registers_[kSp] == Value::cfa(pops) && keeps_callee_saved(arch);
}

}  // namespace unspool
