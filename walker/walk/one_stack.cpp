// The walk of one stack. At each frame it takes the first way to the caller that applies: a managed
// runtime's layout, the kernel's signal frame, a table's rule, and last the frame pointer. It ends
// when a step says so, at a frame that it has been at before, or at kMaxDepth.
//
// It believes stated rows that nobody has doubted, so on its own it can be misled by a wrong one.
// It leaves a Trail of what it relied on, from which walker/walk/check_queue.h decides what to
// doubt.
#include "walker/walk/one_stack.h"

#include <llvm/ADT/SmallVector.h>

#include "walker/managed/layout_stepper.h"

namespace unspool {
namespace {

// Brent's algorithm, over where each frame is.
class CycleFinder {
 public:
  // Returns how many frames are not repeats, once some are.
  std::optional<size_t> add(uint64_t pc, uint64_t address) {
    places_.emplace_back(pc, address);
    size_t count = places_.size();
    const size_t period = count - std::bit_floor(count - 1);
    if (count < 2 || places_[count - 1] != places_[count - 1 - period]) return std::nullopt;
    while (count > period && places_[count - 1] == places_[count - 1 - period]) --count;
    return count;
  }

 private:
  llvm::SmallVector<std::pair<uint64_t, uint64_t>, 256> places_;
};

class Walk {
 public:
  Walk(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames, Trail& trail)
      : arch_(*snapshot.thread.arch),
        cursor_(snapshot.thread, *snapshot.space, snapshot.memory),
        managed_(managed),
        tracked_frames_(tracked_frames),
        trail_(trail) {}

  uwt_status run(std::vector<Frame>& frames) {
    CycleFinder cycles;
    const FrameTypes* expected = nullptr;
    while (frames.size() < kMaxDepth) {
      Site* site =
          cursor_.has_pc ? cursor_.site_at(cursor_.regs.pc, cursor_.regs.after_call != 0) : nullptr;
      Frame& frame = frames.emplace_back();
      trail_.steps.push_back({site});
      if (cursor_.has_pc) frame.pc = cursor_.regs.pc;
      if (site != nullptr) frame.place = &site->place;
      const uint64_t address =
          expected != nullptr ? cursor_.frame_pointer().value_or(0) : cursor_.sp();
      if (const auto sound = cycles.add(frame.pc.value_or(0), address)) {
        frames.resize(*sound);
        return UWT_CORRUPT_STACK;
      }

      const uwt_status status = step(site, frames, expected);
      if (status != UWT_OK) {
        trail_.ran_out = status == UWT_STACK_TRUNCATED && cursor_.has_run_out();
        return status;
      }
      if (cursor_.has_pc && uwt_is_past_root(&cursor_.regs))
        return is_planted(frames) || !cursor_.has_frames_above() ? UWT_ROOT : UWT_CORRUPT_STACK;
    }
    return UWT_DEPTH_LIMIT;
  }

 private:
  // Whether the last frame's return address came from no call, but from whatever made the stack.
  bool is_planted(const std::vector<Frame>& frames) {
    const uint64_t pc = frames.back().pc.value_or(0);
    return frames.size() > 1 && frames.end()[-2].kind != FrameKind::signal &&
           !cursor_.is_return_address(pc) &&
           !(arch_.has_thumb && cursor_.is_return_address(pc | 1));
  }

  // `expected` has the types that a managed frame allows its caller.
  uwt_status step(Site* site, std::vector<Frame>& frames, const FrameTypes*& expected) {
    Frame& frame = frames.back();
    const bool is_chained = expected != nullptr;
    const Layout::Entrance* entrance = is_chained || managed_ == nullptr || site == nullptr
                                           ? nullptr
                                           : managed_->entrance(cursor_);
    if (!is_chained && entrance == nullptr) return step_native(site, frames);
    if (!is_chained && step_if_frameless(*site)) {
      frame.method = Method::repaired;
      return UWT_OK;
    }
    frame.method = Method::runtime;
    if (site != nullptr && site->module->is_anonymous()) frame.kind = FrameKind::compiled;
    const FrameType* type =
        managed_->identify(is_chained ? *expected : managed_->enter(*entrance, cursor_), cursor_);
    if (type == nullptr) {
      if (is_chained) frames.pop_back();
      return cursor_.failure(UWT_CORRUPT_STACK);
    }
    expected = type->callers.empty() ? nullptr : &type->callers;
    return managed_->step(*type, cursor_, frame);
  }

  // A runtime's own stubs may be caught before they have a frame, or never make one.
  bool step_if_frameless(const Site& site) {
    if (cursor_.regs.after_call != 0 || site.symbol == nullptr) return false;
    const std::optional<Row> row =
        site.module->table(arch_)->frameless_row(*site.symbol, site.row_address);
    return row && cursor_.step_frameless(row->cfa, row->ra);
  }

  uwt_status step_native(Site* site, std::vector<Frame>& frames) {
    Frame& frame = frames.back();
    const Tracking tracking =
        frames.size() <= tracked_frames_ ? Tracking::all_registers : Tracking::frame_pointer;
    const Rule rule = site != nullptr ? rule_of(*site, tracking) : Rule();
    if (site != nullptr) frame = site->frame(*frame.pc, rule);
    const SignalTrampoline* trampoline =
        site != nullptr && site->place.address
            ? site->trampoline
            : find_trampoline(arch_, cursor_.memory.bytes_at(cursor_.regs.pc));
    if (trampoline != nullptr) {
      frame.kind = FrameKind::signal;
      return cursor_.step_signal(*trampoline);
    }
    if (rule.exists()) {
      trail_.steps.back().rule = rule;
      if (cursor_.lacks_vector_length(rule) && !cursor_.find_vector_length(rule) &&
          cursor_.step_by_own_record(rule)) {
        frame.method = Method::frame_pointer;
        return UWT_OK;
      }
      return cursor_.step_by_rule(rule);
    }
    if (site != nullptr && site->end_without_rule == UWT_ROOT) return UWT_ROOT;
    return step_without_table(site, frames);
  }

  uwt_status step_without_table(const Site* site, std::vector<Frame>& frames) {
    Frame& frame = frames.back();
    if (site == nullptr) {
      // A core of a call through a bad pointer still has the return address.
      const Row entry = arch_.entry_row();
      const bool was_called = cursor_.regs.after_call == 0 && cursor_.memory.is_whole &&
                              cursor_.step_frameless(entry.cfa, entry.ra);
      if (was_called) frame.method = Method::frame_pointer;
      return was_called ? UWT_OK : UWT_NO_MODULE;
    }
    // The kernel's pages call nothing outside themselves, so a return to one is from a handler.
    const Place* callee = frames.size() > 1 ? frames.end()[-2].place : nullptr;
    if (site->module->is_from_kernel() && !site->place.address && cursor_.regs.after_call != 0 &&
        callee != nullptr && callee->module != site->place.module && cursor_.step_unseen_signal()) {
      frame.kind = FrameKind::signal;
      return UWT_OK;
    }
    if (!cursor_.step_by_frame_pointer()) return site->end_without_rule;
    frame.method = Method::frame_pointer;
    return UWT_OK;
  }

  Rule rule_of(Site& site, Tracking tracking) {
    std::optional<Rule>& known = site.rules[std::to_underlying(tracking)];
    if (known) return *known;
    LazyTable* table = site.place.address ? site.module->table(arch_) : nullptr;
    if (table == nullptr) return {};
    const Rule stated = table->compiled_rule(site.row_address, tracking);
    if (!stated.exists() || (stated.opcode->flags & UWT_CALLS_ONLY) != 0)
      site.trust = Trust::doubted;
    if (site.trust != Trust::doubted) return known.emplace(stated);
    known = table->rule(site.row_address, cursor_.regs.after_call != 0, tracking);
    known->is_examined = true;
    return *known;
  }

  const Arch& arch_;
  StackCursor cursor_;
  LayoutStepper* managed_;
  size_t tracked_frames_;
  Trail& trail_;
};

}  // namespace

uwt_status walk_stack(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames,
                      std::vector<Frame>& frames, Trail& trail) {
  frames.clear();
  trail.steps.clear();
  trail.ran_out = false;
  return Walk(snapshot, managed, tracked_frames, trail).run(frames);
}

}  // namespace unspool
