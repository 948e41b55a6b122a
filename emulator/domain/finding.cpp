#include "emulator/domain/finding.h"

namespace unspool {

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 5> kNames{"wrong", "unproven", "no-cfi", "note", "proved"};
  return kNames.at(std::to_underlying(verdict));
}

Verdict worst_verdict(std::span<const Finding> findings) {
  Verdict worst = Verdict::proved;
  for (const Finding& finding : findings) worst = std::min(worst, verdict_of(finding.cause));
  return worst;
}

std::string_view name_of(Cause cause) {
  switch (cause) {
    case Cause::wrong_value: return "wrong-value";
    case Cause::corrupt_entry: return "corrupt-entry";
    case Cause::corrupt_stack_map: return "corrupt-stack-map";
    case Cause::misplaced_record: return "misplaced-record";
    case Cause::wrong_frame_size: return "wrong-frame-size";
    case Cause::wrong_root: return "wrong-root";
    case Cause::unproven_record: return "unproven-record";
    case Cause::unreached_code: return "unreached-code";
    case Cause::indirect_jump: return "indirect-jump";
    case Cause::undecodable: return "undecodable";
    case Cause::lost_value: return "lost-value";
    case Cause::stack_switch: return "stack-switch";
    case Cause::opaque_rule: return "opaque-rule";
    case Cause::guessed_path: return "guessed-path";
    case Cause::callee_pops: return "callee-pops";
    case Cause::unknown_entry_state: return "unknown-entry-state";
    case Cause::too_complex: return "too-complex";
    case Cause::out_of_reach: return "out-of-reach";
    case Cause::no_rows: return "no-rows";
    case Cause::below_stack_pointer: return "below-stack-pointer";
    case Cause::convention: return "convention";
  }
  return "unknown";
}

}  // namespace unspool
