// A function is analysed alone, on the assumption that it is called and keeps the ABI. Only when
// all are done can it be seen whether anything calls it, and what its callers expect.
#include "emulator/discover/evidence.h"

namespace unspool {
namespace {

Finding doubt_at(Address address, Mode mode) {
  return {{address, address + 1}, Cause::unknown_entry_state, mode};
}

// Whether nothing enters it as a function, and its own endings say that it is none.
bool is_refuted(const FunctionSet& set, bool is_whole, const Function& function) {
  const Root& root = function.root;
  // Code that falls into it may have the return address in both link registers.
  if (root.link != kNoRegister)
    return is_whole && !set.called.contains(root.start.address) &&
           !set.is_called_through(root.start.address, root.link);
  if (root.basis != Root::Basis::entry || set.called.contains(root.start.address)) return false;
  // What saves registers above its CFA, and never returns, was entered with a frame.
  if (function.summary.saves_there && !function.returns) return true;
  const bool is_no_function = function.is_contradicted && !function.is_named;
  // A jump is evidence only if it is known how the code that makes it was entered.
  if (set.is_entered(root.start.address)) return is_no_function && !function.is_entry_known;
  return is_no_function || function.rises_above_entry;
}

void add_doubts(const FunctionSet& set, bool is_whole, Function& function) {
  const CodeAddress start = function.root.start;
  if (function.skips_caller && is_whole && !set.called.contains(start.address))
    function.findings.push_back(doubt_at(start.address, start.mode));
  // It jumps with a frame to a function that is also called. That may be real, or the jump may be
  // to an empty cold part at the same address.
  for (const Address target : function.framed_jumps) {
    if (set.is_entered(target)) function.findings.push_back(doubt_at(target, start.mode));
  }
}

// A tail call may be made on a stack that was not followed, as after a handler has caught an
// exception. That is in doubt up to the jump. The function that it enters has an analysis of its
// own.
void drop_doubts_of_callees(const Image& image, const FunctionSet& set, Function& function) {
  std::erase_if(function.findings, [&](const Finding& finding) {
    if (finding.cause != Cause::stack_switch) return false;
    const Region region = image.region_at(finding.range.begin);
    const Address start = region.range.begin;
    return region.is_exact() && !region.range.contains(function.root.start.address) &&
           (set.is_entered(start) || set.is_named(start)) &&
           std::ranges::any_of(function.reached,
                               [&](Range range) { return range.contains(start); });
  });
}

}  // namespace

void weigh_findings(const Image& image, FunctionSet& set, bool is_whole) {
  std::vector<Range> skipping;  // the code of functions whose rows skip their callers
  for (const Function& function : set.functions) {
    if (function.skips_caller)
      skipping.insert(skipping.end(), function.reached.begin(), function.reached.end());
  }
  image.join_ranges(skipping);

  for (Function& function : set.functions) {
    drop_doubts_of_callees(image, set, function);
    add_doubts(set, is_whole, function);
    const RegisterSet excused = function.keeps_no_registers
                                    ? image.arch.callee_saved
                                    : function.need_not_keep & function.unkept;
    for (Finding& finding : function.findings) {
      if (finding.is_about_unsaved_register() && excused.contains(finding.reg)) {
        finding.cause = Cause::convention;
      } else if (finding.is_wrong_rule()) {
        const bool joins_skipping = !function.skips_caller && holds(skipping, finding.range.begin);
        if (joins_skipping || is_refuted(set, is_whole, function))
          finding.cause = Cause::unknown_entry_state;
      }
    }
  }
}

}  // namespace unspool
