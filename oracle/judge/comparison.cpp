#include "oracle/judge/comparison.h"

namespace unspool::oracle {
namespace {

// Many registers hold the same small number at once.
bool is_commonplace(uint64_t value, const Arch& arch) {
  constexpr int64_t kSmall = 0x10000;
  const int64_t number = sign_extend(value, 8 * arch.word_size);
  return number > -kSmall && number < kSmall;
}

}  // namespace

Outcome& Outcome::operator|=(const Outcome& other) {
  const RegisterSet telling = (right - by_chance) | (other.right - other.by_chance);
  right |= other.right;
  by_chance = right - telling;
  wrong |= other.wrong;
  untested |= other.untested;
  return *this;
}

// A call within a function (a retpoline, a far jump in Thumb, a subroutine) makes a frame that its
// rows may describe or pass over. Either is right.
Comparison::Comparison(const Replay& replay, const State& state, Range function)
    : replay_(replay), arch_(replay.arch()), state_(state) {
  for (const State::Frame& frame : state.frames) {
    ++acceptable_frames_;
    if (truth_ == nullptr && frame.is_true()) truth_ = frame.caller;
    if (!function.contains(frame.caller->pc - 1)) break;
  }
}

// Null for a row that may mean something that we cannot confirm: it skips a frame, as __morestack's
// do, or it counts from the SP that a callee-pops function returns with.
const Caller* Comparison::caller_meant(uint64_t sp, std::optional<uint64_t> pc) const {
  for (size_t i = 0; i < state_.frames.size(); ++i) {
    const State::Frame& frame = state_.frames[i];
    if (frame.caller->values[kSp] != sp || frame.caller->pc != pc) continue;
    return i < acceptable_frames_ && frame.is_true() ? frame.caller : nullptr;
  }
  if (sp != truth_->values[kSp] && sp == truth_->sp_on_return && pc == truth_->pc) return nullptr;
  return truth_;
}

std::optional<uint64_t> Comparison::address_in(const Location& rule, uint64_t cfa) const {
  if (rule.base != kCfa && !state_.valid.contains(rule.base)) return std::nullopt;
  uint64_t scaled = int64_t{rule.vector_granules} * replay_.machine().vector_granules;
  if (rule.has_index()) {
    if (!state_.valid.contains(rule.index)) return std::nullopt;
    scaled += state_.values[rule.index] * rule.scale;
  }
  const uint64_t base = rule.base == kCfa ? cfa : state_.values[rule.base];
  return low_bits(base + rule.offset + scaled, 8 * arch_.word_size);
}

std::optional<Comparison::Found> Comparison::evaluate(const Location& rule, Register reg,
                                                      uint64_t cfa) const {
  if (rule.kind == Location::Kind::same && state_.valid.contains(reg))
    return Found{state_.values[reg], false};
  const std::optional<uint64_t> address = rule.is_computed() ? address_in(rule, cfa) : std::nullopt;
  if (!address) return std::nullopt;
  if (!rule.reads_memory()) return Found{*address, false};
  const std::optional<uint64_t> word = replay_.word_at(state_, *address);
  if (!word) return std::nullopt;
  const uint64_t base = rule.kind == Location::Kind::plus_slot ? *address - rule.offset : 0;
  return Found{low_bits(base + *word + rule.addend, 8 * arch_.word_size),
               *address < state_.values[kSp] - (state_.during_call ? 0 : arch_.red_zone)};
}

// Then the rule may be wrong all the same: its slot may hold a leftover of an earlier call, or the
// code may also be entered through the other link register.
bool Comparison::is_also_in_register(const Location& rule, Register reg, uint64_t value) const {
  if (reg != kPc) return rule.kind != Location::Kind::same && state_.values[reg] == value;
  const Machine& machine = replay_.machine();
  return std::ranges::any_of(machine.links, [&](unsigned number) {
    const Register link = *arch_.find_register(machine.registers[number]);
    return rule != Location::value(link) &&
           (state_.values[link] & machine.code_address_mask) == value;
  });
}

Outcome Comparison::of_row(const Row& row, RegisterSet registers) const {
  const Outcome no_answer{.untested = kFrameRules | registers};
  const std::optional<Found> cfa = evaluate(row.cfa, kCfa, 0);
  if (!cfa) return no_answer;
  const bool has_own_sp = row.moved().contains(kSp);
  const std::optional<Found> sp = has_own_sp ? evaluate(row[kSp], kSp, cfa->value) : cfa;
  if (!sp) return no_answer;
  const std::optional<Found> ra = evaluate(row.ra, kPc, cfa->value);
  const uint64_t mask = replay_.machine().code_address_mask;
  const Caller* caller =
      caller_meant(sp->value, ra ? std::optional(ra->value & mask) : std::nullopt);
  if (caller == nullptr) return no_answer;

  Outcome outcome;
  const auto compare = [&](Register reg, std::optional<Found> found, uint64_t truth) {
    if (!found) {
      outcome.untested.insert(reg);
    } else if (found->value != truth) {
      // The runtime takes a register whose slot has been popped to be restored.
      const bool is_restored = found->is_exposed && reg < kCfa && state_.values[reg] == truth;
      (is_restored ? outcome.untested : outcome.wrong).insert(reg);
    } else {
      outcome.right.insert(reg);
      if (found->is_exposed || is_commonplace(truth, arch_) ||
          is_also_in_register(row.rule_for(reg), reg, truth))
        outcome.by_chance.insert(reg);
    }
  };
  if (sp->value != caller->values[kSp]) {
    // A row with a rule for SP may describe another context on purpose.
    if (has_own_sp && row.source != Source::repaired && row.source != Source::gopclntab)
      return no_answer;
    return {.wrong = RegisterSet::of(kCfa), .untested = RegisterSet::of(kPc) | registers};
  }
  outcome.right.insert(kCfa);

  // A signature has to be stripped only if the row says so. Which key made it, no value shows.
  std::optional<Found> pc = ra;
  if (pc && (row.signed_ra || !arch_.signs_return_addresses)) pc->value &= mask;
  compare(kPc, pc, caller->pc);
  // In recursion, a row that is a whole frame out of date gives an outer caller too.
  outcome.by_chance = caller == truth_ ? RegisterSet() : outcome.right;
  if (pc && (row.signed_ra || pc->is_exposed || is_also_in_register(row.ra, kPc, pc->value)))
    outcome.by_chance |= outcome.right & RegisterSet::of(kPc);

  for (const Register reg : registers) {
    if (row[reg].kind == Location::Kind::undefined) continue;
    const bool has_truth = !caller->changed.contains(reg);
    compare(reg, has_truth ? evaluate(row[reg], reg, cfa->value) : std::nullopt,
            caller->values[reg]);
  }
  return outcome;
}

Outcome Comparison::of_step(const uwt_table& table, const uwt_opcode& opcode, uint64_t pc) const {
  uwt_registers regs{};
  regs.pc = pc;
  regs.pc_mask = table.header->pc_mask;
  regs.valid = static_cast<uint32_t>(state_.valid.bits());
  regs.vector_granules = replay_.machine().vector_granules;
  regs.after_call = state_.during_call ? 1 : 0;
  std::ranges::copy(state_.values, regs.values);
  uwt_memory memory{[](void* context, uint64_t address, void* buffer, size_t size) {
                      const auto* self = static_cast<const Comparison*>(context);
                      return self->replay_.read(self->state_, address, buffer, size);
                    },
                    const_cast<Comparison*>(this)};
  if (uwt_step(&table, &opcode, &regs, &memory) != UWT_OK) return {.untested = kFrameRules};
  const Caller* caller = caller_meant(regs.values[kSp], regs.pc);
  if (caller == nullptr) return {.untested = kFrameRules};

  Outcome outcome;
  const auto compare = [&](Register reg, uint64_t value, uint64_t truth) {
    (value == truth ? outcome.right : outcome.wrong).insert(reg);
  };
  compare(kCfa, regs.values[kSp], caller->values[kSp]);
  compare(kPc, regs.pc, caller->pc);
  for (const Register reg : (RegisterSet(regs.valid) & arch_.callee_saved) - caller->changed)
    compare(reg, regs.values[reg], caller->values[reg]);
  return outcome;
}

std::string Comparison::true_rule(Register reg) const {
  const uint64_t cfa = truth_->values[kSp];
  if (reg == kCfa)
    return fmt::format("{}{:+}", arch_.name_of(kSp),
                       static_cast<int64_t>(cfa - state_.values[kSp]));

  const uint64_t mask = reg == kPc ? replay_.machine().code_address_mask : ~uint64_t{0};
  const uint64_t wanted = reg == kPc ? truth_->pc : truth_->values[reg];
  const uint64_t lowest = std::max(state_.values[kSp] - arch_.red_zone, cfa - trace::kBelowCfa);
  for (uint64_t slot = cfa - arch_.word_size; slot >= lowest; slot -= arch_.word_size) {
    const std::optional<uint64_t> word = replay_.word_at(state_, slot);
    if (word && (*word & mask) == wanted)
      return fmt::format("[cfa-{}]{}", cfa - slot, *word > wanted + 1 ? ", signed" : "");
  }
  for (const Register holder : state_.valid) {
    const uint64_t value = state_.values[holder];
    if ((value & mask) == wanted)
      return fmt::format("{}{}", arch_.name_of(holder), value > wanted + 1 ? ", signed" : "");
  }
  return "nowhere near";
}

}  // namespace unspool::oracle
