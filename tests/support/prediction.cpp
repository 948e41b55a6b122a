#include "tests/support/prediction.h"

namespace unspool::test {
namespace {

using Op = Effect::Op;

constexpr Range kData{TRIAL_DATA, TRIAL_DATA + TRIAL_DATA_SIZE};

uint64_t flags_of_subtraction(uint64_t a, uint64_t b) {
  const bool is_less = static_cast<int64_t>(a) < static_cast<int64_t>(b);
  return (a == b ? TRIAL_ZERO : 0) | (a >= b ? TRIAL_CARRY : 0) | (is_less ? TRIAL_NEGATIVE : 0);
}

}  // namespace

uint64_t& value_of(const Arch& arch, trial_registers& registers, Register reg) {
  return (reg < arch.general_count ? registers.general
                                   : registers.floating)[arch.registers[reg].dwarf % 32];
}

Prediction::Prediction(const Arch& arch, const Located& located, const trial& before, Bytes memory)
    : arch_(arch), located_(located), memory_(memory), flags_(before.before.flags) {
  trial_registers registers = before.before;
  for (const Register reg : arch.all()) registers_[reg] = value_of(arch, registers, reg);
  if (arch.name == "riscv64") registers_[temporary(arch, 1)] = TRIAL_VECTOR_ELEMENTS;

  // A condition that is not known, or one that the instruction itself tests, is only the flow's.
  const bool compares = std::ranges::count(located->effects, Op::compare, &Effect::op) > 0;
  const bool runs = holds(located.condition).value_or(true) || (compares && !arch.has_thumb);
  if (runs) {
    for (Effect effect : located->effects) {
      if (effect.is_displaced) effect.constant += located.displacement;
      run(effect);
    }
    for (const Register reg : located->overwrites) registers_[reg].reset();
  }
  const std::optional<bool> is_taken = holds(located.condition);
  may_be_skipped_ = !is_taken;
  destination_ = located.end();
  if (located->flow == Flow::next || !is_taken.value_or(true)) return;

  destination_ =
      located->is_direct() ? wrapped(located.destination().address) : registers_[located->target];
  if (located->flow != Flow::call) return;
  if (located->link != kNoRegister) {
    registers_[located->link] = located.end() + (arch.has_thumb ? before.alternate : 0);
  } else {
    const uint64_t sp = wrapped(*registers_[kSp] - arch.word_size);
    registers_[kSp] = sp;
    stores_.push_back({{sp, sp + arch.word_size}, located.end(), false});
  }
}

std::optional<bool> Prediction::holds(Condition condition) const {
  const bool zero = (flags_ & TRIAL_ZERO) != 0;
  const bool carry = (flags_ & TRIAL_CARRY) != 0;
  const bool negative = (flags_ & TRIAL_NEGATIVE) != 0;
  const bool overflow = (flags_ & TRIAL_OVERFLOW) != 0;
  const std::array even_ones{zero,
                             carry,
                             negative,
                             overflow,
                             carry && !zero,
                             negative == overflow,
                             negative == overflow && !zero,
                             true};
  const unsigned number = std::to_underlying(condition);
  if (condition >= Condition::unknown) return std::nullopt;
  return even_ones[number / 2] != (number % 2 == 1);
}

Prediction::Number Prediction::read(uint64_t address, unsigned size) const {
  address = wrapped(address);
  if (size > 8 || !kData.contains(address) || !kData.contains(address + size - 1)) return {};
  uint64_t value = 0;
  std::memcpy(&value, &memory_[address - kData.begin], size);
  return value;
}

Prediction::Number Prediction::result_of(const Effect& effect, uint64_t a, uint64_t b) const {
  const unsigned bits = effect.amount * 8;
  switch (effect.op) {
    case Op::add: return a + (b << effect.amount) + effect.constant;
    case Op::subtract: return a - (b << effect.amount);
    case Op::multiply: return a * b;
    case Op::add_vectors: {
      // RISC-V counts its vector length in bytes.
      const int granules = TRIAL_VECTOR_BYTES / (arch_.name == "riscv64" ? 1 : 8);
      return a + effect.constant * granules;
    }
    case Op::address: return (located_.address >> effect.amount << effect.amount) + effect.constant;
    case Op::mask: return a & effect.constant;
    case Op::mark_thumb: return a | 1;
    case Op::shift_right: return a >> effect.amount;
    case Op::rotate:
      return arch_.word_size == 4 ? std::rotl<uint32_t>(a, effect.amount)
                                  : std::rotl(a, effect.amount);
    case Op::insert:
      return (a & ~(uint64_t{0xffff} << effect.amount)) | effect.constant << effect.amount;
    case Op::zero_extend: return low_bits(a, bits);
    case Op::sign_extend: return sign_extend(a, bits);
    case Op::load: return read(a + effect.constant, effect.amount);
    case Op::load_signed:
      return read(a + effect.constant, effect.amount).transform([&](uint64_t value) {
        return static_cast<uint64_t>(sign_extend(value, bits));
      });
    case Op::select: return a;
    default: return std::nullopt;
  }
}

void Prediction::run(const Effect& effect) {
  registers_[kNoRegister] = 0;
  const Number a = registers_[effect.a];
  const Number b = registers_[effect.b];
  if (effect.op == Op::store || effect.op == Op::maybe_store) return predict_store(effect);
  if (effect.op == Op::compare && located_->flow == Flow::jump)
    flags_ = flags_of_subtraction(*a, *b);

  const bool is_floating = effect.to >= arch_.general_count && effect.to < arch_.registers.size();
  const bool is_part = is_floating && effect.op == Op::load && effect.amount < 8;
  Number result = a && b && !is_part ? result_of(effect, *a, *b) : Number();
  if (result && !is_floating) result = wrapped(*result);
  if (const Number other = alternatives_[effect.a]; other && b)
    alternatives_[effect.to] = result_of(effect, *other, *b);
  if (effect.op == Op::select) alternatives_[effect.to] = b;
  registers_[effect.to] = result;
}

void Prediction::predict_store(const Effect& effect) {
  const bool is_certain = effect.op == Op::store;
  const Number base = registers_[effect.a];
  const Number count = is_certain || effect.b == kNoRegister ? 1 : registers_[effect.b];
  if (!base || !count) {
    stores_anywhere_ = true;
    return;
  }
  const uint64_t address = wrapped(*base + effect.constant);
  const uint64_t size = effect.amount * std::min<uint64_t>(*count, UINT32_MAX);
  const bool is_part =
      effect.b >= arch_.general_count && effect.b < arch_.registers.size() && effect.amount < 8;
  const bool has_value = is_certain && effect.b != kNoRegister && !is_part;
  stores_.push_back(
      {{address, address + size}, has_value ? registers_[effect.b] : Number(), is_certain});
}

bool Prediction::writes(Range range) const {
  return std::ranges::any_of(
      stores_, [&](const Store& store) { return !store.range.clipped_to(range).empty(); });
}

// Nothing if the trial changed more than it could record.
Prediction::Number Prediction::byte_after(const trial& after, uint64_t address) const {
  if (after.change_count > TRIAL_CHANGES) return {};
  const uint64_t offset = address - kData.begin;
  for (const trial_change& change : std::span(after.changes, after.change_count)) {
    if (change.offset == offset / 8 * 8) return low_bits(change.word >> offset % 8 * 8, 8);
  }
  return read(address, 1);
}

std::string Prediction::mistake_in_memory(const trial& after) const {
  for (const trial_change& change :
       std::span(after.changes, std::min<size_t>(after.change_count, TRIAL_CHANGES))) {
    for (unsigned i = 0; i < 8 && !stores_anywhere_; ++i) {
      const uint64_t address = kData.begin + change.offset + i;
      if (low_bits(change.word >> i * 8, 8) != read(address, 1) && !writes({address, address + 1}))
        return fmt::format("it also stores at {:#x}", address);
    }
  }
  for (const Store& store : stores_) {
    for (unsigned i = 0; store.value && i < store.range.size(); ++i) {
      const Number byte = byte_after(after, store.range.begin + i);
      if (byte && byte != low_bits(*store.value >> i * 8, 8))
        return fmt::format("it does not store {:#x} at {:#x}", *store.value, store.range.begin);
    }
  }
  return "";
}

std::string Prediction::mistake_in(const trial& after) const {
  trial_registers registers = after.after;
  for (const Register reg : arch_.all()) {
    const uint64_t value = value_of(arch_, registers, reg);
    if (registers_[reg] && registers_[reg] != value && alternatives_[reg] != value)
      return fmt::format("{} is {:#x}, not {:#x}", arch_.name_of(reg), value, *registers_[reg]);
  }
  const bool has_flags = arch_.name != "riscv64";
  if (has_flags && !located_.sets_flags && registers.flags != after.before.flags)
    return "it changes the flags";
  // The Thumb bit, and a signature that a branch has checked.
  const uint64_t ignored = ~arch_.code_address_mask | (arch_.instruction_alignment - 1);
  const bool was_skipped = may_be_skipped_ && registers.pc == located_.end();
  if (destination_ && (*destination_ | ignored) != (registers.pc | ignored) && !was_skipped)
    return fmt::format("it goes to {:#x}, not {:#x}", registers.pc, *destination_);
  return mistake_in_memory(after);
}

std::optional<bool> Prediction::is_width_confirmed(const trial& after) const {
  std::optional<bool> is_confirmed;
  for (const Store& store : stores_) {
    const Number before = read(store.range.end - 1, 1);
    if (!store.is_certain || store.value || !before) continue;
    is_confirmed = is_confirmed.value_or(true) && byte_after(after, store.range.end - 1) != before;
  }
  return is_confirmed;
}

}  // namespace unspool::test
