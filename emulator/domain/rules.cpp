// A rule is evaluated on a state as an unwinder would evaluate it on a machine, so any rule that
// yields the right value passes, however it is written. Deriving is the reverse: a search of the
// state for each value that an unwinder needs, with the places that last longest tried first.
#include "emulator/domain/rules.h"

#include "base/parallel.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

[[gnu::always_inline]] inline Value offset_by(Value value, int64_t offset, int64_t granules = 0) {
  if (value.is_unknown() || (offset == 0 && granules == 0)) return value;
  if (granules != 0 && !value.is(Kind::stack))
    return value.is_stack() ? Value::lost() : Value::overwritten();
  return Value(value.kind(), value.id() + granules * Value::kPartsOfVg, 0)
      .with_offset(value.offset() + offset);
}

// regs[base] + the result is `wanted`, where regs[base] holds `held`.
Location location_from(Register base, Value held, Value wanted, Location::Kind kind) {
  const bool scalable = held.is(Kind::stack) && wanted.is(Kind::stack);
  if (!held.shares_base(wanted) && !scalable) return Location::undefined();
  const int64_t offset = wanted.offset() - held.offset();
  Location location = kind == Location::Kind::value ? Location::value(base, offset)
                                                    : Location::memory(base, offset);
  if (!scalable || !location.has_base()) return location;
  const int64_t parts = wanted.vg_parts() - held.vg_parts();
  if (parts % Value::kPartsOfVg != 0) return Location::undefined();
  location.vector_granules = static_cast<int16_t>(parts / Value::kPartsOfVg);
  return location;
}

// The stack pointer, the frame pointer, the other registers that survive calls, then the rest.
template <class Try>
Location first_by_register(const Arch& arch, const Try& attempt) {
  const RegisterSet lasting = (arch.callee_saved & arch.general()) | RegisterSet::of(kSp);
  for (const RegisterSet registers : {lasting, arch.general() - lasting}) {
    for (const Register reg : registers) {
      if (const Location location = attempt(reg);
          location.has_base() && location.vector_granules == 0)
        return location;
    }
  }
  return Location::undefined();
}

bool is_safe(const Arch& arch, const State& state, const Slot& slot) {
  return !slot.address.shares_base(state[kSp]) ||
         slot.address.offset() >= state[kSp].offset() - arch.red_zone;
}

Location location_of_slot(const Arch& arch, const State& state, const Slot& slot) {
  if (slot.address.shares_base(Value::cfa())) return Location::memory(kCfa, slot.address.offset());
  return first_by_register(arch, [&](Register reg) {
    return location_from(reg, state[reg], slot.address, Location::Kind::memory);
  });
}

Location locate_cfa(const Arch& arch, const State& state, bool trusts_sp) {
  const auto from = [&](Register reg) {
    return location_from(reg, state[reg], Value::cfa(), Location::Kind::value);
  };
  const bool has_frame_record =
      state[kFp] == Value::cfa() || state.load(state[kFp]) == Value::entry(kFp);
  if (!trusts_sp && has_frame_record && from(kFp).has_base()) return from(kFp);
  const Location in_register = first_by_register(arch, from);
  if (in_register.has_base() &&
      (in_register.base == kSp || arch.callee_saved.contains(in_register.base)))
    return in_register;
  // After a realignment, a slot outlasts the scratch register that the CFA came from.
  for (const Slot& slot : state.slots() | std::views::reverse) {
    if (!slot.contents.shares_base(Value::cfa()) || slot.address.is(Kind::stack) ||
        !is_safe(arch, state, slot))
      continue;
    const Location where = location_of_slot(arch, state, slot);
    if (where.has_base())
      return Location::memory(where.base, where.offset, -slot.contents.offset());
  }
  if (state[kSp].is(Kind::stack)) return in_register.has_base() ? in_register : from(kSp);
  if (in_register.has_base()) return in_register;
  const auto by_distance = rules_by_distance(arch, state);
  return by_distance.empty() ? Location::undefined() : by_distance.front();
}

// A slot is preferred: it changes less often than the registers do, and survives calls.
Location locate(const Arch& arch, const State& state, Value wanted, Register home) {
  const auto in_slot = [&](FunctionRef<bool(const Slot&)> is_acceptable) {
    for (const Slot& slot : state.slots() | std::views::reverse) {
      if (slot.contents != wanted || !is_acceptable(slot)) continue;
      if (const Location location = location_of_slot(arch, state, slot); location.has_base())
        return location;
    }
    return Location::undefined();
  };
  const Value sp = state[kSp];
  const Location live = in_slot([&](const Slot& slot) {
    return slot.address.is(Kind::stack) &&
           (!slot.address.shares_base(sp) || slot.address.offset() >= sp.offset());
  });
  if (live.has_base()) return live;
  if (home != kNoRegister && state[home] == wanted) return Location::value(home);
  if (const Location safe = in_slot([&](const Slot& slot) { return is_safe(arch, state, slot); });
      safe.has_base())
    return safe;
  const Location copy = first_by_register(arch, [&](Register reg) {
    return wanted.is(Kind::entry) || state[reg] == wanted
               ? location_from(reg, state[reg], wanted, Location::Kind::value)
               : Location::undefined();
  });
  return copy.has_base() ? copy : in_slot([](const Slot& /*slot*/) { return true; });
}

// A bit for each value that an unwinder needs; kCfa has one too.
RegisterSet needed_in(Value value) {
  if (value.is(Kind::stack)) return RegisterSet::of(kCfa);
  if (!value.is_preserved()) return {};
  return RegisterSet::of(value.is(Kind::entry) ? value.id() : kPc);
}

RegisterSet values_held(const State& state) {
  RegisterSet held;
  for (size_t reg = 0; reg < state.register_count(); ++reg) held |= needed_in(state[reg]);
  for (const Slot& slot : state.slots()) held |= needed_in(slot.contents);
  return held;
}

// Any other distance than one that was seen to be taken from SP may be right too.
Value evaluate_by_distance(const State& state, const Location& location) {
  if (location.base >= kMaxRegisters) return Value::lost();
  const Value base = state[location.base];
  const bool is_in_slot = location.kind == Location::Kind::plus_slot;
  const Value distance = is_in_slot ? state.load(offset_by(base, location.offset))
                                    : (location.scale == 1 ? state[location.index] : Value());
  return offset_by(add_back(base, distance).value_or(Value::lost()),
                   is_in_slot ? location.addend : location.offset);
}

}  // namespace

llvm::SmallVector<Location, 2> rules_by_distance(const Arch& arch, const State& state) {
  llvm::SmallVector<Location, 2> rules;
  const Value sp = state[kSp];
  for (const Slot& slot : state.slots()) {
    const std::optional<Value> sum = add_back(sp, slot.contents);
    if (sum && slot.address.shares_base(sp) && is_safe(arch, state, slot))
      rules.push_back(
          Location::plus_slot(kSp, slot.address.offset() - sp.offset(), -sum->offset()));
  }
  for (const Register reg : arch.general()) {
    if (const std::optional<Value> sum = add_back(sp, state[reg]))
      rules.push_back(Location::indexed(Location::value(kSp, -sum->offset()), reg, 1));
  }
  return rules;
}

Value evaluate(const State& state, const Location& location, Register reg) {
  if (location.kind == Location::Kind::same) return state[reg];
  if (location.kind > Location::Kind::indexed) return evaluate_by_distance(state, location);
  const bool is_indexed =
      location.kind == Location::Kind::indexed && state[location.index].is_number();
  if ((!location.has_base() && !is_indexed) || location.base == kPc) return Value::lost();
  const Value base = location.base == kCfa ? Value::cfa() : state[location.base];
  const int64_t scaled = is_indexed ? state[location.index].offset() * location.scale : 0;
  const Value sum = offset_by(base, location.offset + scaled, location.vector_granules);
  if (location.kind == Location::Kind::value || sum.is(Kind::lost)) return sum;
  return sum.is_stack() ? offset_by(state.load(sum), location.addend) : state.load_untracked();
}

bool row_fits(const State& state, const Row& row, RegisterSet registers) {
  if (row.outermost() || row.calls_only || row.moved().contains(kSp) || !row.cfa.has_base())
    return true;
  const Value ra = evaluate(state, row.ra);
  if (evaluate(state, row.cfa) != Value::cfa() || !ra.is_return_address() ||
      ra.is(Kind::signed_return_address) != row.signed_ra)
    return false;
  for (const Register reg : registers) {
    const bool has_rule = row[reg].kind == Location::Kind::same || row[reg].has_base();
    if (has_rule && evaluate(state, row[reg], reg) != Value::entry(reg)) return false;
  }
  return true;
}

bool can_share_a_row(const Arch& arch, const State& a, const State& b) {
  if (a[kSp].is(Kind::stack) && b[kSp].is(Kind::stack) && a[kSp] != b[kSp]) return false;
  RegisterSet common;
  for (const Register reg : arch.all()) {
    if (a[reg] == b[reg]) common |= needed_in(a[reg]);
  }
  for (const Slot& slot : a.slots()) {
    if (b.load(slot.address) == slot.contents) common |= needed_in(slot.contents);
  }
  return ((values_held(a) & values_held(b)) - common).empty();
}

Location DerivedRow::rule_for(Register reg) const {
  if (reg == kCfa || reg == kPc) return reg == kCfa ? cfa : ra;
  const auto found = std::ranges::find(saved, reg, &std::pair<Register, Location>::first);
  return found == saved.end() ? Location() : found->second;
}

Row DerivedRow::to_row() const {
  Row row;
  row.source = Source::repaired;
  if (cfa.is_computed()) row.cfa = cfa;
  if (ra.has_base()) row.ra = ra;
  row.signed_ra = signed_ra;
  row.key = key;
  for (const auto& [reg, location] : saved) row.set(reg, location);
  return row;
}

DerivedRow derive_row(const Arch& arch, const State& state, bool trusts_sp) {
  DerivedRow row;
  row.cfa = locate_cfa(arch, state, trusts_sp);
  const Register link = arch.link_register.value_or(kNoRegister);
  row.ra = locate(arch, state, Value::return_address(), link);
  using enum SigningKey;
  for (const SigningKey key : {a, b, unusable, any}) {
    if (!arch.signs_return_addresses) break;
    const Location ra = locate(arch, state, Value::return_address(true, key), link);
    const bool is_popped =
        ra.base == kCfa && state[kSp].shares_base(Value::cfa()) && ra.offset < state[kSp].offset();
    const bool is_saved = ra.kind == Location::Kind::memory && !is_popped;
    if (!ra.has_base() || (row.ra.has_base() && !is_saved)) continue;
    row.ra = ra;
    row.signed_ra = true;
    row.key = key;
  }
  for (const Register reg : arch.callee_saved) {
    const Location location = locate(arch, state, Value::entry(reg), reg);
    if (location != Location::value(reg)) row.saved.emplace_back(reg, location);
  }
  return row;
}

}  // namespace unspool
