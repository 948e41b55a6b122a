// The transfer functions: what each effect does to a state.
//
// Sums keep their base, so SP stays an offset from the CFA. A stack address that gains an unknown
// amount, or is aligned, gets a new base that is named after the instruction. Only stores to the
// stack are followed, and a store through any other pointer is taken to miss the save slots. The
// rest of the arithmetic is just enough to follow an index into a jump table.
#include "emulator/domain/transfer.h"

namespace unspool {
namespace {

using Kind = Value::Kind;
using Op = Effect::Op;

Value read(const State& state, Register reg) {
  return reg == kNoRegister ? Value::constant(0) : state[reg];
}

// A stack address that has moved by an amount that is not known.
Value displaced(Value address, uint32_t name) {
  return {address.is(Kind::foreign) ? Kind::foreign : Kind::dynamic, name, 0};
}

// Any data may turn out to be an index into a table.
Value as_index(Value value) { return value.is(Kind::index) ? value : Value(Kind::index, 0, 0); }

Value checked_index(uint32_t count) { return {Kind::index, IndexRange{count, 0, true}.id(), 0}; }

Value shifted_right(const Arch& arch, Value value, unsigned bits) {
  if (value.is_number() && value.offset() >= 0) return Value::constant(value.offset() >> bits);
  if (value.is(Kind::constant) && value.offset() == 0 && value.vg_parts() > 0) {
    // Every length is a multiple of the shortest, so what is exact for that one is for all.
    const int64_t parts = value.vg_parts() >> bits;
    const bool is_exact =
        parts << bits == value.vg_parts() &&
        parts * arch.scalable_vectors.usual_granules.front() % Value::kPartsOfVg == 0;
    return is_exact ? Value(Kind::constant, parts, 0) : Value::overwritten();
  }
  IndexRange range = IndexRange::of(value);
  if (!value.is(Kind::index) || value.offset() != 0 || range.shift < bits)
    return Value::overwritten();
  range.shift -= bits;
  return {Kind::index, range.id(), 0};
}

// No rule can undo a rotation, so the result counts as other data. But it keeps the register and
// the angle, since further rotations may make a whole turn, as do the markers that Valgrind looks
// for.
Value rotated(Value value, unsigned bits, unsigned word_bits) {
  const bool is_turning = value.is(Kind::overwritten) && value.offset() != 0;
  const bool is_untouched = value.is(Kind::entry) && value.offset() == 0;
  if (!is_turning && !is_untouched) return Value::overwritten();
  const int64_t angle = (value.offset() + bits) % word_bits;
  return {angle == 0 ? Kind::entry : Kind::overwritten, value.id(), angle};
}

// RISC-V code sizes a frame of vectors by multiplying the vector length.
Value product(Value a, Value b) {
  if (!b.is_number()) std::swap(a, b);
  if (!a.is(Kind::constant) || !b.is_number() || !std::in_range<int16_t>(b.offset()))
    return Value::overwritten();
  const int64_t parts = a.vg_parts() * b.offset();
  if (sign_extend(parts, Value::kIdBits) != parts) return Value::overwritten();
  return Value(Kind::constant, parts, 0).with_offset(a.offset() * b.offset());
}

SigningKey key_of(const Effect& signing, Value modifier) {
  if (modifier.is(Kind::lost) || modifier.is(Kind::foreign)) return SigningKey::any;
  if (modifier != Value::cfa() || signing.amount == Effect::kDataKey) return SigningKey::unusable;
  return signing.amount == Effect::kKeyB ? SigningKey::b : SigningKey::a;
}

// A run whose length is data is taken to stay within the object in which it starts.
unsigned bytes_stored(const Effect& effect, const State& state) {
  if (effect.op == Op::store || effect.b == kNoRegister || !state[effect.b].is_number())
    return effect.amount;
  constexpr uint64_t kMostElements = 1 << 20;
  return effect.amount * std::min<uint64_t>(state[effect.b].offset(), kMostElements);
}

Comparison comparison_of(const Effect& effect, const State& state) {
  using enum Comparison::Kind;
  if (effect.op == Op::compare_memory) {
    const bool usable =
        effect.amount < IndexRange::kMaxCount && std::in_range<int32_t>(effect.constant);
    return usable ? Comparison{memory, effect.a, kNoRegister, effect.amount,
                               static_cast<int32_t>(effect.constant)}
                  : Comparison();
  }
  const Value a = read(state, effect.a);
  const Value b = effect.b == kNoRegister ? Value::constant(effect.constant) : state[effect.b];
  const auto is_bound = [](Value value) {
    return value.is_number() && value.offset() >= 0 && value.offset() < IndexRange::kMaxCount;
  };
  if (a.is_stack() && b.is_stack()) return {registers, effect.a, effect.b};
  if (is_bound(b) && effect.a != kNoRegister)
    return {with_constant, effect.a, kNoRegister, static_cast<uint16_t>(b.offset())};
  if (is_bound(a) && effect.b != kNoRegister)
    return {constant_with, effect.b, kNoRegister, static_cast<uint16_t>(a.offset())};
  return {};
}

// How many values the compared operand can have if `condition` holds, or zero.
uint32_t count_allowed(Condition condition, const Comparison& comparison) {
  using enum Comparison::Kind;
  if (comparison.kind != with_constant && comparison.kind != constant_with &&
      comparison.kind != memory)
    return 0;
  const bool mirrored = comparison.kind == constant_with;
  if (condition == (mirrored ? Condition::above : Condition::below)) return comparison.constant;
  return condition == (mirrored ? Condition::above_or_equal : Condition::below_or_equal)
             ? comparison.constant + 1
             : 0;
}

}  // namespace

TransferFunctions::TransferFunctions(const Image& image)
    : image_(image), arch_(image.arch), plt_base_(arch_.find_register(arch_.plt_base_name)) {}

void TransferFunctions::forget() {
  if (table_reads_.size() > 0) table_reads_ = {};
  forget_uses();
}

void TransferFunctions::forget_uses() {
  saves = restores = {};
  frame_use = {};
  uses_callee_saved = false;
  data_in_code.clear();
  code_pointers.clear();
}

Value TransferFunctions::plus(Value value, int64_t constant) const {
  if (constant == 0 || value.is_unknown()) return value;
  if (value.is(Kind::signed_return_address) || value.is(Kind::stale_link) ||
      value.is(Kind::external))
    return Value::overwritten();
  // Only the upper bound of an index is known, so one that is lowered has no known bounds.
  if (value.is(Kind::index) && constant < 0 && IndexRange::of(value).shift == 0)
    return Value::overwritten();
  return value.with_offset(
      sign_extend(static_cast<uint64_t>(value.offset()) + constant, arch_.word_size * 8));
}

[[gnu::noinline]] Value TransferFunctions::entry_of(const TableRead& read, int64_t offset) {
  const uint32_t id = table_reads_.intern({&read, 1});
  return id >> Value::kIdBits == 0 && Value::fits(offset) ? Value(Kind::table_entry, id, offset)
                                                          : Value::overwritten();
}

Value TransferFunctions::sum(Value a, Value b, uint32_t name) {
  if (b.is_number()) return plus(a, b.offset());
  if (a.is_number()) return plus(b, a.offset());
  const bool is_into_table = a.is(Kind::address) || b.is(Kind::address);
  if ((a.is(Kind::lost) || b.is(Kind::lost)) && !is_into_table) return Value::lost();
  if (b.is_stack() || b.is(Kind::address)) std::swap(a, b);
  if (b.is(Kind::constant) && (a.is(Kind::stack) || a.is(Kind::constant))) {
    return plus({a.kind(), static_cast<uint32_t>(a.vg_parts() + b.vg_parts()), a.offset()},
                b.offset());
  }
  if (a.is_stack()) return add_back(a, b).value_or(displaced(a, name));
  if (!a.is(Kind::address)) return Value::overwritten();
  if (b.is(Kind::table_entry) && table_read(b).has_base == 0) {
    TableRead based = table_read(b);
    based.has_base = 1;
    return entry_of(based, a.offset() + b.offset());
  }
  return plus({Kind::table, as_index(b).id(), a.offset()}, as_index(b).offset());
}

Value TransferFunctions::difference(Value a, Value b, uint32_t name) {
  if (b.is_number()) return plus(a, -b.offset());
  if (a.is(Kind::address) && b.is(Kind::table_entry) && table_read(b).has_base == 0) {
    TableRead backwards = table_read(b);
    backwards.has_base = 1;
    backwards.is_negated = 1;
    return entry_of(backwards, a.offset() - b.offset());
  }
  if (a.is(Kind::lost) || b.is(Kind::lost)) return Value::lost();
  if (b.is(Kind::constant) && (a.is(Kind::stack) || a.is(Kind::constant))) {
    return plus({a.kind(), static_cast<uint32_t>(a.vg_parts() - b.vg_parts()), a.offset()},
                -b.offset());
  }
  if (a.shares_base(b) && (a.is_stack() || a.is(Kind::address)))
    return Value::constant(a.offset() - b.offset());
  // The distance between two stack addresses may be added back to one of them.
  if (a.is_stack() && b.is_stack()) return Value::lost();
  return a.is_stack() ? displaced(a, name) : Value::overwritten();
}

Value TransferFunctions::shifted(Value value, unsigned bits) {
  if (bits == 0) return value;
  if (value.is(Kind::constant) && bits < Value::kOffsetBits / 2) {
    return plus({Kind::constant, static_cast<uint32_t>(value.vg_parts() << bits), 0}, value.offset()
                                                                                          << bits);
  }
  if (value.is(Kind::table_entry) && value.offset() == 0 &&
      table_read(value).has_base + table_read(value).shift == 0) {
    TableRead scaled = table_read(value);
    scaled.shift = bits;
    return entry_of(scaled, 0);
  }
  const Value index = as_index(value);
  IndexRange range = IndexRange::of(index);
  range.shift += bits;
  if (range.shift >= 64 || (index.offset() != 0 && bits >= Value::kOffsetBits / 2))
    return Value::overwritten();
  return plus({Kind::index, range.id(), 0}, index.offset() << bits);
}

Value TransferFunctions::masked(Value value, int64_t bits, uint32_t name) {
  if (value.is_number()) return Value::constant(value.offset() & bits);
  if (bits == -1 || (value.is(Kind::lost) && bits < 0)) return value;
  if (value.is_stack() && bits < 0) return displaced(value, name);
  if (bits <= 0 || bits >= IndexRange::kMaxCount) return Value::overwritten();
  const bool keeps_low_bits = std::has_single_bit<uint64_t>(bits + 1);
  if (keeps_low_bits && checked_count(value).value_or(UINT32_MAX) <= bits + 1) return value;
  const uint32_t shift = std::countr_zero<uint64_t>(bits);
  return {Kind::index, IndexRange{static_cast<uint32_t>(bits >> shift) + 1, shift}.id(), 0};
}

Value TransferFunctions::extended(Value value, unsigned bytes, bool is_signed) {
  if (value.is_number()) {
    return Value::constant(is_signed ? sign_extend(value.offset(), bytes * 8)
                                     : low_bits(value.offset(), bytes * 8));
  }
  if (value.is(Kind::index)) return value;
  if (!value.is(Kind::table_entry) || table_read(value).size > bytes) return Value::overwritten();
  TableRead read = table_read(value);
  if (read.size == bytes && read.has_base + read.shift == 0) read.is_signed = is_signed ? 1 : 0;
  return entry_of(read, value.offset());
}

[[gnu::noinline]] Value TransferFunctions::load_fixed(Address address, const Effect& effect) {
  if (image_.is_code(address)) {
    data_in_code.push_back({address, address + effect.amount});
  } else if (effect.amount == arch_.word_size) {
    return image_.value_of(address, Kind::external);
  } else if (effect.op != Op::load_signed || !image_.program.is_read_only(address)) {
    return Value::overwritten();  // else it may be the one entry of a jump table that a path can
                                  // use
  }
  const Bytes literal = image_.program.bytes_at(address);
  if (effect.amount > std::min<size_t>(literal.size(), 8) || !std::has_single_bit(effect.amount))
    return Value::overwritten();
  const uint64_t number = ByteReader(literal).sized(effect.amount);
  const bool fills_register = effect.amount == arch_.word_size;
  return Value::constant(effect.op == Op::load_signed || fills_register
                             ? sign_extend(number, effect.amount * 8)
                             : number);
}

Value TransferFunctions::load(const Effect& effect, const State& state) {
  const Comparison& bound = state.comparison;
  if (bound.kind == Comparison::Kind::bounded_memory && bound.left == effect.a &&
      bound.offset == effect.constant) {
    return checked_index(bound.constant);
  }
  const Value address = plus(read(state, effect.a), effect.constant);
  uses_callee_saved |= address.is(Kind::entry) && address.id() != kPc;
  const Value untracked =
      effect.amount >= arch_.word_size ? state.load_untracked() : Value::overwritten();
  if (address.is(Kind::lost) && effect.amount >= arch_.word_size) return address;
  if (address.is_unknown()) return untracked;
  if (address.is_stack()) {
    frame_use.reads_there |= address.shares_base(Value::cfa()) && address.offset() >= 0;
    const bool is_temporary = effect.to >= arch_.registers.size();
    const Value contents = state.load(address);
    if (contents.is(Kind::entry) && contents.is_preserved()) restores.insert(contents.id());
    const unsigned stored = size_in_memory(arch_, contents);
    const unsigned wanted = is_temporary ? arch_.word_size : arch_.size_of(effect.to);
    if (contents.is(Kind::index) && effect.amount <= stored) return contents;
    return effect.amount == wanted && (stored == wanted || contents.is(Kind::lost))
               ? contents
               : Value::overwritten();
  }
  if (const std::optional<Address> fixed = image_.as_address(address)) {
    const bool is_register = effect.to < arch_.registers.size();
    if (is_register && untracked.is(Kind::lost) && !image_.program.is_read_only(*fixed))
      return untracked;
    return load_fixed(*fixed, effect);
  }
  if (address.is(Kind::entry) && address.id() == plt_base_) {
    const auto got = image_.program.import_table();
    return got ? load_fixed(low_bits(*got + address.offset(), 32), effect) : Value::overwritten();
  }
  // An entry of one table may be the index into another.
  const bool is_nested = address.is(Kind::table_entry);
  std::optional<Address> table;
  if (address.is(Kind::table) || (is_nested && table_read(address).has_base != 0)) {
    table = image_.address_at(address.offset());
  } else if (address.is(Kind::index) || is_nested) {
    table = image_.as_address(Value::constant(address.offset()));
  }
  if (!table || effect.amount > 8 || image_.program.bytes_at(*table).empty()) return untracked;
  uint32_t range = address.id();
  if (is_nested) {
    const TableRead& outer = table_read(address);
    const uint32_t count = outer.size == 1 && outer.is_signed == 0 ? UINT8_MAX + 1 : 0;
    range = IndexRange{count, outer.shift}.id();
  }
  return entry_of(
      {*table, range, static_cast<uint8_t>(effect.amount), effect.op == Op::load_signed, 0, 0, 0},
      0);
}

void TransferFunctions::note_store(Value address, unsigned size, Value value,
                                   bool is_address_sure) {
  const bool is_save = value.is(Kind::entry) && value.is_preserved() && !value.is_return_address();
  if (is_save) saves.insert(value.id());
  if (!is_address_sure || !address.shares_base(Value::cfa()) || address.offset() + size <= 0)
    return;
  frame_use.add_write({static_cast<Address>(std::max<int64_t>(address.offset(), 0)),
                       static_cast<Address>(address.offset() + size)});
  frame_use.saves_there |= is_save;
}

void TransferFunctions::store(const Effect& effect, State& state) {
  if (state.comparison.kind >= Comparison::Kind::memory) state.comparison = {};
  const Value address = plus(read(state, effect.a), effect.constant);
  const Value value =
      effect.op == Op::store && effect.b != kNoRegister ? state[effect.b] : Value::overwritten();
  if (!address.is_stack()) {
    uses_callee_saved |= address.is(Kind::entry) && address.id() != kPc;
    state.has_escaped |= value.is_preserved();
    return;
  }
  if (value.is_preserved()) state.start_frame();
  // A string's pointer, for one, is redirected when it outgrows its buffer in the frame.
  const unsigned size = bytes_stored(effect, state);
  if (size == 0 || (state.is_hearsay(effect.a) && state.overlaps_saved_value(address, size, arch_)))
    return;
  // A program that really destroyed a save would crash, so such a path is more likely impossible: a
  // loop that the vectoriser made for lengths which never come.
  const bool is_by_pointer = effect.a != kSp && effect.a != kFp && effect.a < arch_.general_count;
  // An index or a pointer that moves may have this value only on a path that cannot happen.
  note_store(address, size, value,
             !state.is_hearsay(effect.a) && (is_sure_to_run || !is_by_pointer));
  // A compiler that reuses the slot of a register which it has restored stores no vector there.
  const bool is_doubtful =
      !is_sure_to_run && !value.is_preserved() &&
      (is_by_pointer || size > arch_.word_size ? state.overlaps_saved_value(address, size, arch_)
                                               : state.holds_last_copy(address, size, arch_));
  state.erase(address, size, arch_, effect.op == Op::maybe_store || is_doubtful);
  if (is_doubtful && state.has_slot_at(address)) return;
  if (effect.b == kNoRegister || effect.op == Op::maybe_store) return;

  // Numbers are not kept: a callee may change a local whose address it was given.

  const bool worth_keeping = value.is_stack() || value.is(Kind::entry) ||
                             value.is(Kind::signed_return_address) || value.is(Kind::lost) ||
                             value.is(Kind::address) || value.is(Kind::stale_link) ||
                             value.is(Kind::distance);
  if (worth_keeping && effect.amount == size_in_memory(arch_, value)) state.insert(address, value);
}

Value TransferFunctions::compute(const Effect& effect, const Located& located, uint32_t name,
                                 const State& state) {
  const Value a = read(state, effect.a);
  switch (effect.op) {
    case Op::add:
      return plus(
          effect.b == kNoRegister ? a : sum(a, shifted(state[effect.b], effect.amount), name),
          effect.constant);
    case Op::subtract: return difference(a, shifted(read(state, effect.b), effect.amount), name);
    case Op::multiply: return product(a, read(state, effect.b));
    case Op::add_vectors:
      return sum(a, {Kind::constant, static_cast<uint32_t>(effect.constant * Value::kPartsOfVg), 0},
                 name);
    case Op::address:
      return image_.value_of((located.address >> effect.amount << effect.amount) + effect.constant);
    case Op::mask: return masked(a, effect.constant, name);
    case Op::mark_thumb: {
      // The labels in a table are even, or this would not be needed.
      const bool is_pointer = a.is(Kind::table_entry) || a.is(Kind::address) || a.is_number();
      return is_pointer ? a.with_offset(a.offset() | 1) : Value::overwritten();
    }
    case Op::shift_right: return shifted_right(arch_, a, effect.amount);
    case Op::rotate: return rotated(a, effect.amount, arch_.word_size * 8);
    case Op::insert: {
      const uint64_t bits = (a.offset() & ~(uint64_t{0xffff} << effect.amount)) |
                            static_cast<uint64_t>(effect.constant) << effect.amount;
      return a.is_number() ? Value::constant(sign_extend(bits, arch_.word_size * 8))
                           : Value::overwritten();
    }
    case Op::zero_extend:
    case Op::sign_extend: return extended(a, effect.amount, effect.op == Op::sign_extend);
    case Op::load:
    case Op::load_signed: return load(effect, state);
    case Op::select: return join(a, read(state, effect.b));
    case Op::lose: return Value::lost();
    case Op::sign_pointer:
      return state[effect.to] == Value::return_address()
                 ? Value::return_address(true, key_of(effect, a))
                 : join(state[effect.to], Value::overwritten());
    case Op::strip_pointer:
      return state[effect.to].is_return_address() ? Value::return_address() : state[effect.to];
    default: return Value::overwritten();
  }
}

void TransferFunctions::set_sp(const Effect& effect, Value value, uint32_t name,
                               State& state) const {
  // An unknown amount may well put back what another took, or make up for the turns of a loop.
  const bool is_adjusted = effect.b != kNoRegister && value.is(Kind::dynamic) &&
                           !value.shares_base(read(state, effect.a));
  const bool may_undo = is_adjusted && (state[kSp].is(Kind::merged) ||
                                        (effect.op == Op::add && !state[kSp].is(Kind::stack)));
  const bool takes_amount = is_adjusted && effect.op == Op::subtract && effect.a == kSp &&
                            effect.amount == 0 && state[kSp].shares_base(Value::cfa());
  if (takes_amount && !state[effect.b].is_preserved() && !state[effect.b].is_stack())
    state.set(effect.b, {Kind::distance, name, state[kSp].offset()});
  if (value != state[kSp]) {
    // Above the entry level there is only the return, which may still be judged by stale rules.
    const bool is_frameless =
        value.shares_base(Value::cfa()) && value.offset() >= -arch_.entry_cfa.offset;
    if (!is_frameless) state.start_frame();
    state.has_left_frame = is_frameless;
  }
  state.set(kSp, value.is_stack() && !may_undo ? value : Value(Kind::foreign, name, 0));
}

[[gnu::flatten]] void TransferFunctions::execute(const Located& located, uint32_t name,
                                                 State& state) {
  if (located.sets_flags) state.comparison = {};
  for (Effect effect : located->effects) {
    effect.constant += effect.is_displaced ? located.displacement : 0;
    if (effect.op == Op::store || effect.op == Op::maybe_store) {
      store(effect, state);
    } else if (effect.op == Op::compare || effect.op == Op::compare_memory) {
      state.comparison = comparison_of(effect, state);
    } else if (const Value value = compute(effect, located, name, state); effect.to == kSp) {
      set_sp(effect, value, name, state);
    } else if (effect.to != kNoRegister) {
      const bool is_load = effect.op == Op::load;
      const bool forgets_angle = value.is(Kind::overwritten) && effect.op != Op::rotate;
      state.set(
          effect.to, forgets_angle ? Value::overwritten() : value,
          value.is_stack() && (is_load || state.is_hearsay(effect.a) || effect.b != kNoRegister));
      if (value.is(Kind::address) && effect.to < arch_.general_count && !is_load &&
          !effect.is_partial && image_.is_code(image_.address_at(value.offset()))) {
        code_pointers.push_back(image_.address_at(value.offset()));
      }
    }
  }
  for (const Register reg : located->overwrites)
    state.set(reg, reg == kSp ? Value(Kind::foreign, name, 0) : Value::overwritten());
}

void TransferFunctions::link(const Located& call, Value return_address, State& state) const {
  if (call->link != kNoRegister) {
    state.set(call->link, return_address);
    return;
  }
  state.set(kSp, plus(state[kSp], -arch_.word_size));
  state.erase(state[kSp], arch_.word_size, arch_);
  state.insert(state[kSp], return_address);
}

bool TransferFunctions::is_informative(Condition condition, const State& state) {
  if (state.comparison.kind == Comparison::Kind::registers) return condition == Condition::equal;
  return count_allowed(condition, state.comparison) != 0;
}

bool TransferFunctions::is_impossible(Condition condition, const State& state) {
  const Comparison& comparison = state.comparison;
  if (comparison.kind != Comparison::Kind::registers || condition != Condition::equal) return false;
  const Value left = state[comparison.left];
  const Value right = state[comparison.right];
  return left.shares_base(right) && left != right &&
         (comparison.left == kSp || comparison.right == kSp);
}

void TransferFunctions::assume(Condition condition, State& state) {
  if (!is_informative(condition, state)) return;
  Comparison comparison = state.comparison;
  const uint32_t count = count_allowed(condition, comparison);
  if (comparison.kind == Comparison::Kind::memory) {
    comparison.kind = Comparison::Kind::bounded_memory;
    comparison.constant = count;
  } else if (comparison.kind == Comparison::Kind::registers) {
    // This is how a probe loop ends: the stack pointer has reached a known address.
    const Value better =
        state[state[comparison.left].kind() < state[comparison.right].kind() ? comparison.left
                                                                             : comparison.right];
    for (const Register reg : {comparison.left, comparison.right}) {
      if (state[reg].kind() > better.kind()) state.set(reg, better);
    }
  } else if (const Value value = state[comparison.left];
             value.is_unknown() || value.kind() >= Kind::constant) {
    const bool knew_better = checked_count(value).value_or(count) < count;
    if (!knew_better) state.set(comparison.left, checked_index(count));
  }
  state.comparison = comparison;
}

}  // namespace unspool
