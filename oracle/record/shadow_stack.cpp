#include "oracle/record/shadow_stack.h"

#include <utility>

namespace unspool::oracle {

using Way = trace::Exit::Way;

bool ShadowStack::follow(const Transfer& from, uint64_t pc, uint64_t sp) {
  if (top_->only_takes_pc && machine_.pushed() > 0 && sp >= top_->cfa) {
    note_exit(*top_, Way::jumped_away, sp);
    top_ = top_->caller;
  }
  if (is_call(from, pc)) {
    push(from.end, sp);
    top_->only_takes_pc = pc == from.end;
    return true;
  }
  // A string instruction repeats, and one that faulted is tried again.
  if (pc == from.end || pc == from.pc) return false;

  const bool is_known = top_->kind == Frame::Kind::call;
  if (is_known && pc == top_->return_address && (from.flow == Flow::ret || sp >= top_->cfa)) {
    note_exit(*top_, Way::returned, sp);
    top_ = top_->caller;
  } else if (from.flow != Flow::ret && from.flow != Flow::indirect_jump) {
    return false;
  } else if (!is_known) {
    const std::shared_ptr<Frame> left = top_;
    if (!resume(pc, sp)) {
      get_lost();
    } else if (from.flow == Flow::ret && left->kind == Frame::Kind::unknown) {
      learn_caller(*left, pc, sp);
    }
  } else if (is_tail_call(from, pc, sp)) {
    top_->doubted = top_->suspended;
  } else if (is_side_door(from, pc, sp)) {
    note_exit(*top_, Way::jumped_away, sp);
    land(pc, sp);
  } else {
    top_->doubted = true;
  }
  return false;
}

// On arm, a call may be conditional.
bool ShadowStack::is_call(const Transfer& from, uint64_t pc) const {
  const bool was_skipped = machine_.cpsr && pc == from.end;
  return from.flow == Flow::call && pc != from.pc && !was_skipped;
}

void ShadowStack::push(uint64_t return_address, uint64_t sp) {
  top_ = std::make_shared<Frame>(Frame{.kind = Frame::Kind::call,
                                       .caller = top_,
                                       .return_address = return_address,
                                       .cfa = sp + machine_.pushed(),
                                       .registers = guest_.registers()});
}

// SP is as it was on entry. On x86 even `ret` can make one: i386's lazy binding ends so. Where
// there is a link register, longjmp may also have that SP, but it goes to where the link points. So
// may a helper that returns for its frameless caller.
bool ShadowStack::is_tail_call(const Transfer& from, uint64_t pc, uint64_t sp) const {
  if (sp + machine_.pushed() != top_->cfa) return false;
  const Frame* outer = top_->caller.get();
  const bool returns_for_caller = outer != nullptr && outer->kind == Frame::Kind::call &&
                                  outer->cfa == sp && outer->return_address == pc;
  return machine_.links.empty() ||
         (from.flow != Flow::ret && guest_.return_address() != pc && !returns_for_caller);
}

bool ShadowStack::is_side_door(const Transfer& from, uint64_t pc, uint64_t sp) const {
  constexpr uint64_t kLargestFrame = 1 << 20;
  const bool is_outside_frame = sp >= top_->cfa || top_->cfa - sp > kLargestFrame;
  return from.flow == Flow::ret || is_outside_frame || suspended_.contains({pc, sp});
}

void ShadowStack::land(uint64_t pc, uint64_t sp) {
  Frame* same_depth = nullptr;
  for (Frame* frame = top_.get(); frame != nullptr; frame = frame->caller.get()) {
    if (frame->kind != Frame::Kind::call || frame->cfa != sp) continue;
    if (frame->return_address == pc) {
      note_exit(*frame, frame->doubted ? Way::jumped_away : Way::returned, sp);
      top_ = std::shared_ptr(frame->caller);
      return;
    }
    if (same_depth == nullptr) same_depth = frame;
  }
  if (same_depth != nullptr) {
    top_ = std::shared_ptr(same_depth->caller);
  } else if (!resume(pc, sp)) {
    get_lost();
  }
}

// The frame that is found may be a stale twin of the true one, and its callers anything.
bool ShadowStack::resume(uint64_t pc, uint64_t sp) {
  const auto found = suspended_.extract({pc, sp});
  if (found.empty()) return false;
  get_lost();
  top_ = found.mapped()->caller;
  return true;
}

void ShadowStack::get_lost() {
  for (std::shared_ptr<Frame> frame = top_; frame && !frame->suspended; frame = frame->caller) {
    frame->suspended = frame->doubted = true;
    if (frame->kind == Frame::Kind::call) suspended_[{frame->return_address, frame->cfa}] = frame;
  }
  top_ = std::make_shared<Frame>();
}

bool ShadowStack::was_interrupted(const Transfer& from) const {
  const uint64_t return_address = guest_.return_address();
  return return_address != from.end && return_address != top_->return_address;
}

// A second signal that comes before the thread has resumed has the same context as the first.
void ShadowStack::enter_handler(const Transfer& from, uint64_t sp, bool follows_sigreturn) {
  if (!follows_sigreturn) {
    top_ = std::make_shared<Frame>(
        Frame{.kind = Frame::Kind::signal, .caller = top_, .interrupted = from});
  }
  push(guest_.return_address(), sp);
}

Transfer ShadowStack::leave_handler(uint64_t pc, uint64_t sp) {
  if (top_->kind != Frame::Kind::signal) {
    get_lost();
    return {};
  }
  const Transfer interrupted = top_->interrupted;
  learn_caller(*top_, pc, sp);
  top_ = top_->caller;
  // A handler may have sent the thread elsewhere.
  top_->doubted = true;
  return interrupted;
}

uint32_t ShadowStack::id_of(Frame& frame) {
  if (frame.id != 0) return frame.id;
  frame.id = writer_.new_frame_id();
  if (frame.kind == Frame::Kind::call)
    writer_.write(trace::Caller{frame.id, 0, frame.return_address, frame.cfa}, frame.registers);
  return frame.id;
}

void ShadowStack::learn_caller(Frame& frame, uint64_t pc, uint64_t sp) {
  if (frame.id == 0 || frame.has_exited) return;
  frame.registers = guest_.registers();
  writer_.write(trace::Caller{frame.id, 1, pc, sp}, frame.registers);
  note_exit(frame, Way::returned, sp);
}

void ShadowStack::note_exit(Frame& frame, Way way, uint64_t sp) {
  if (frame.id == 0 || std::exchange(frame.has_exited, true)) return;
  const trace::Registers now = guest_.registers();
  trace::RegisterMask changed = 0;
  for (unsigned reg = 0; reg < now.size(); ++reg) {
    if (now[reg] != frame.registers[reg]) changed |= 1U << reg;
  }
  writer_.write(trace::Exit{frame.id, sp, way, changed});
}

}  // namespace unspool::oracle
