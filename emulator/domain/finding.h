// What a check finds, as data. Only report/ puts it into words.
#pragma once

#include "emulator/domain/rules.h"
#include "emulator/verdict.h"

namespace unspool {

// Why a row is not simply proved.
enum class Cause : uint8_t {
  wrong_value,
  corrupt_entry,
  // About a stack map; the last of these is unproven:
  corrupt_stack_map,
  misplaced_record,
  wrong_frame_size,
  wrong_root,
  unproven_record,
  // Unproven:
  unreached_code,
  indirect_jump,
  undecodable,
  lost_value,
  stack_switch,
  opaque_rule,
  guessed_path,
  callee_pops,
  unknown_entry_state,
  too_complex,
  // The others:
  no_rows,
  out_of_reach,  // the file has rows, but where no run-time unwinder looks
  below_stack_pointer,
  convention,
};

std::string_view name_of(Cause cause);

constexpr Verdict verdict_of(Cause cause) {
  if (cause <= Cause::wrong_root) return Verdict::wrong;
  if (cause <= Cause::too_complex) return Verdict::unproven;
  return cause <= Cause::out_of_reach ? Verdict::no_cfi : Verdict::note;
}

constexpr bool is_about_stack_map(Cause cause) {
  return Cause::corrupt_stack_map <= cause && cause <= Cause::unproven_record;
}

// Something that holds for a stretch of instructions.
struct Finding {
  Range range;
  Cause cause;
  Mode mode = Mode::standard;
  uint8_t table = 0;  // which of the tables under test it is about

  // For a rule: kCfa, kPc for the return address, or a register. The rest describes range.begin.
  Register reg = kNoRegister;
  bool at_call = false;      // some call is made while the rule is wrong
  bool during_call = false;  // the rule is right before the call instruction, and only then
  bool stated_signed = false;
  Location stated{};
  DerivedRow actual{};
  Address context = 0;   // of an instruction shortly before
  uint64_t history = 0;  // a bit for each way in which the rule is wrong over the whole range
  SigningKey stated_key = SigningKey::any;
  Address path = 0;  // if only one path is wrong, an instruction on it

  bool is_about_unsaved_register() const { return reg < kMaxRegisters && stated == Location(); }
  bool is_wrong_rule() const { return cause == Cause::wrong_value; }
};

Verdict worst_verdict(std::span<const Finding> findings);

inline bool has_wrong_rule(std::span<const Finding> findings) {
  return std::ranges::any_of(findings, &Finding::is_wrong_rule);
}

}  // namespace unspool
