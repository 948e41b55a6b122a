// The kernel follows whatever rules it had when the sample was taken. Those may be rows that were
// found wrong since, or belong to a library that is gone. The stack itself is not at hand, but the
// rules are. So each step stands if the host would have taken the same one, and the stack ends at
// the first that does not.
#include "walker/walk/retrace.h"

#include "walker/managed/layout_stepper.h"
#include "walker/step/go.h"
#include "walker/step/throw.h"
#include "walker/walk/goroutine.h"

namespace unspool {
namespace {

// How the rule recovers a register, as a move to compare. It is all zeros if the rule does not.
std::string move_to(unsigned target, const Rule& rule) {
  std::array<uwt_move, UWT_MAX_MOVES> all{};
  const std::span moves(all.data(), uwt_moves_of(rule.table, rule.opcode, all.data()));
  const auto found = std::ranges::find(moves, target, &uwt_move::target);
  return std::string(as_text(bytes_of(std::array{found == moves.end() ? uwt_move() : *found})));
}

class Retrace {
 public:
  Retrace(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames, Trail& trail)
      : snapshot_(snapshot),
        arch_(*snapshot.thread.arch),
        cursor_({.time = snapshot.thread.time, .arch = &arch_, .pc = 0}, *snapshot.space, {}),
        managed_(managed),
        tracked_frames_(tracked_frames),
        trail_(trail) {}

  uwt_status run(std::vector<Frame>& frames) {
    for (const WalkedFrame& walked : snapshot_.walked) {
      const bool after_call = trail_.resumes_after_call;
      cursor_.regs.pc = walked.pc;
      cursor_.regs.after_call = after_call ? 1 : 0;
      Site* site = cursor_.site_at(walked.pc, after_call);
      frames.push_back(site != nullptr ? site->frame(walked.pc) : Frame{walked.pc});
      trail_.steps.push_back({site, after_call});
      trail_.resumes_after_call = true;
      if (site == nullptr) return UWT_NO_MODULE;
      const uwt_status status = step(*site, walked.rule, frames.back());
      if (status != UWT_OK) return status;
      ++trail_.retraced;
    }
    return snapshot_.walked_end;
  }

 private:
  // That of the frame so many further out than the current one, if the kernel got there.
  Site* outer_site(size_t distance) {
    const size_t index = trail_.retraced + distance;
    if (index < snapshot_.walked.size()) return cursor_.site_at(snapshot_.walked[index].pc, true);
    const bool is_resumed = index == snapshot_.walked.size() && snapshot_.walked_end == UWT_OK;
    return is_resumed ? cursor_.site_at(*snapshot_.thread.pc, true) : nullptr;
  }

  uwt_status step(Site& site, const uwt_opcode* taken, Frame& frame) {
    if (managed_ != nullptr && managed_->entrance(cursor_) != nullptr) return UWT_STACK_TRUNCATED;
    if (site.trampoline != nullptr) {
      frame.kind = FrameKind::signal;
      trail_.resumes_after_call = false;
      return taken != nullptr && taken->command == UWT_SIGNAL ? UWT_OK : UWT_STACK_TRUNCATED;
    }
    if (site.go && site.go->switches_stacks) return step_across_stacks(site, taken);
    const Rule rule = rule_of(arch_, site, cursor_.regs.after_call != 0,
                              tracking_of(trail_.steps.size(), tracked_frames_));
    if (rule.exists()) {
      trail_.steps.back().rule = rule;
      frame = site.frame(*frame.pc, rule);
      if (rule.opcode->command == UWT_END) return UWT_ROOT;
      return taken != nullptr ? step_by_rule(site, rule, *taken) : UWT_STACK_TRUNCATED;
    }
    if (site.end_without_rule == UWT_ROOT) return UWT_ROOT;
    if (taken == nullptr || taken->base != arch_.frame_record.pointer || is_frame_pointer_wrong_)
      return UWT_STACK_TRUNCATED;
    Site* caller = outer_site(1);
    if (caller == nullptr || !caller->follows_call(arch_)) return site.end_without_rule;
    frame.method = Method::frame_pointer;
    return UWT_OK;
  }

  uwt_status step_across_stacks(Site& site, const uwt_opcode* taken) {
    if (step_go_runtime(cursor_, site, {}) == UWT_ROOT) return UWT_ROOT;
    cursor_.forget_failure();
    Site* caller = outer_site(1);
    if (taken == nullptr || caller == nullptr) return UWT_STACK_TRUNCATED;
    const bool is_right = taken->base == kFp && site.go->depth == 0
                              ? is_switch_from(arch_, site, *caller, outer_site(2), taken->offset)
                              : calls_go_function(arch_, *caller, site);
    return is_right ? UWT_OK : UWT_STACK_TRUNCATED;
  }

  uwt_status step_by_rule(Site& site, const Rule& rule, const uwt_opcode& taken) {
    const uwt_opcode& opcode = *rule.opcode;
    if (opcode.command == UWT_UNSUPPORTED) return UWT_UNSUPPORTED_RULE;
    if (!have_same_cfa(opcode, taken) || (opcode.base == kFp && is_frame_pointer_wrong_))
      return UWT_STACK_TRUNCATED;
    // The kernel takes it on trust that no callee wrote a scratch register. Only a proof shows
    // that.
    const bool is_scratch = opcode.base != kSp && !arch_.callee_saved.contains(opcode.base);
    if (is_scratch && cursor_.regs.after_call != 0 && !rule.is_proved) return UWT_REGISTER_UNKNOWN;

    if (is_frame_pointer_wrong_ && move_to(kFp, rule) != move_to(kNoRegister, rule))
      is_frame_pointer_wrong_ = false;
    if (rule.is_repaired() && !Rule{rule.table, &taken}.is_repaired()) {
      const Rule stated =
          site.module->table(arch_)->compiled_rule(site.row_address, Tracking::frame_pointer);
      for (const unsigned target : {kCfa, kSp, kPc}) {
        if (move_to(target, rule) != move_to(target, stated)) return UWT_STACK_TRUNCATED;
      }
      is_frame_pointer_wrong_ |= move_to(kFp, rule) != move_to(kFp, stated);
    }
    Site* caller = outer_site(1);
    if (has_taken_handlers_place(arch_, site, caller)) return UWT_STACK_TRUNCATED;
    // A wrong row in a function that calls itself can find another of its return addresses.
    trail_.steps.back().has_rival = caller != nullptr && caller->entry == site.entry;
    // Go's signal handler makes it look as if the interrupted instruction had called some
    // functions.
    const bool is_injected = site.go && caller != nullptr && caller->go &&
                             !caller->follows_call(arch_) && outer_site(2) != nullptr;
    if (opcode.command == UWT_SIGNAL || is_injected) trail_.resumes_after_call = false;
    return UWT_OK;
  }

  const Snapshot& snapshot_;
  const Arch& arch_;
  StackCursor cursor_;  // it has no memory, and no register but the PC
  LayoutStepper* managed_;
  size_t tracked_frames_;
  Trail& trail_;
  bool is_frame_pointer_wrong_ = false;  // a wrong row has given it, and no right one since
};

}  // namespace

bool have_same_cfa(const uwt_opcode& one, const uwt_opcode& other) {
  const auto kind = [](uint8_t command) {
    return command == UWT_FROM_STACK || command == UWT_FROM_LINK ? uint8_t{UWT_BY_MOVES} : command;
  };
  return kind(one.command) == kind(other.command) && one.base == other.base &&
         one.offset == other.offset;
}

uwt_status retrace(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames,
                   Stack& stack, Trail& trail) {
  return Retrace(snapshot, managed, tracked_frames, trail).run(stack.frames);
}

}  // namespace unspool
