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
#include "walker/step/go.h"
#include "walker/step/new_thread.h"
#include "walker/step/throw.h"
#include "walker/walk/ending.h"
#include "walker/walk/goroutine.h"
#include "walker/walk/retrace.h"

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
      : snapshot_(snapshot),
        arch_(*snapshot.thread.arch),
        cursor_(snapshot.thread, *snapshot.space, snapshot.memory),
        managed_(managed),
        tracked_frames_(tracked_frames),
        trail_(trail) {
    if (trail.resumes_after_call) cursor_.step_to_caller(cursor_.regs.pc, cursor_.sp());
  }

  uwt_status run(std::vector<Frame>& frames) {
    CycleFinder cycles;
    const FrameTypes* expected = nullptr;
    while (frames.size() < kMaxDepth) {
      Site* site =
          cursor_.has_pc ? cursor_.site_at(cursor_.regs.pc, cursor_.regs.after_call != 0) : nullptr;
      Frame& frame = frames.emplace_back(site != nullptr ? site->frame(cursor_.regs.pc) : Frame());
      if (cursor_.has_pc) frame.pc = cursor_.regs.pc;
      trail_.steps.push_back(
          {site, cursor_.regs.after_call != 0, {}, std::exchange(cursor_.mode, {})});
      trail_.steps.back().sp = cursor_.sp();
      const uint64_t address =
          expected != nullptr ? cursor_.frame_pointer().value_or(0) : cursor_.sp();
      if (const auto sound = cycles.add(frame.pc.value_or(0), address)) {
        frames.resize(trail_.retraced + *sound);
        return UWT_CORRUPT_STACK;
      }

      const uwt_status status = step(site, frames, expected);
      if (status != UWT_OK) {
        trail_.ran_out = status == UWT_STACK_TRUNCATED && cursor_.has_run_out();
        return status;
      }
      if (cursor_.has_pc && uwt_is_past_root(&cursor_.regs))
        return is_planted() || !cursor_.has_frames_above() ? UWT_ROOT : UWT_CORRUPT_STACK;
    }
    return UWT_DEPTH_LIMIT;
  }

  Shortfall shortfall_of(uwt_status end) const {
    if (end != UWT_STACK_TRUNCATED || cursor_.memory.is_whole) return Shortfall::unknown;
    if (has_lost_return_) return Shortfall::just_returned;
    if (!trail_.ran_out) return Shortfall::other_stack;
    return snapshot_.fills_its_room ? Shortfall::copy_full : Shortfall::copy_short;
  }

 private:
  // Whether the last frame's return address came from no call, but from whatever made the stack.
  bool is_planted() const {
    const Trail::Step& last = trail_.steps.back();
    return last.after_call && (last.site == nullptr || !last.site->follows_call(arch_));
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
    const Tracking tracking = tracking_of(frames.size(), tracked_frames_);
    const bool has_file = site != nullptr && site->place.address;
    const SignalTrampoline* trampoline =
        has_file ? site->trampoline
                 : arch_.find_trampoline(cursor_.memory.bytes_at(cursor_.regs.pc));
    if (trampoline != nullptr) {
      frame.kind = FrameKind::signal;
      return cursor_.step_signal(*trampoline);
    }
    if (!has_file) return step_without_table(site, frames);
    const bool is_first = frames.size() == 1;
    if (is_first && has_no_caller(*site)) return UWT_ROOT;
    if (site->go) {
      if (const auto status = step_go(*site)) return *status;
    }
    if (is_first && snapshot_.has_retired) {
      if (const auto status = step_retired(*site, tracking, frame)) return *status;
    }
    const Rule rule = rule_of(*site, tracking);
    if (rule.exists()) return step_by_rule(*site, rule, frame);
    if (site->end_without_rule == UWT_ROOT) return UWT_ROOT;
    if (site->go && site->go->switches_stacks && !cursor_.memory.is_whole)
      return UWT_STACK_TRUNCATED;
    return step_without_table(site, frames);
  }

  std::optional<uwt_status> step_go(const Site& site) {
    const std::optional<uint64_t> pointer = cursor_.frame_pointer();
    std::optional<uwt_status> status = step_go_runtime(cursor_, site, snapshot_.thread);
    if (status.value_or(UWT_STACK_TRUNCATED) == UWT_STACK_TRUNCATED &&
        step_to_goroutine(cursor_, site))
      status = UWT_OK;
    if (status == UWT_OK && pointer && site.go->switches_stacks)
      trail_.steps.back().switch_offset = cursor_.sp() - *pointer;
    return status;
  }

  uwt_status step_by_rule(Site& site, const Rule& rule, Frame& frame) {
    trail_.steps.back().site = &site;
    trail_.steps.back().rule = rule;
    const Frame left = site.frame(*frame.pc, rule);
    frame.kind = left.kind;
    frame.method = left.method;
    if (site.go) return step_go_by_rule(cursor_, site, rule);
    if (cursor_.lacks_vector_length(rule) && !cursor_.find_vector_length(rule) &&
        cursor_.step_by_own_record(rule)) {
      frame.method = Method::frame_pointer;
      return UWT_OK;
    }
    const uint64_t sp = cursor_.sp();
    const uint64_t bias = *frame.pc - *frame.place->address;
    const uwt_status status = cursor_.step_by_rule(rule);
    if (status != UWT_OK) return status;
    if (site.trust == Trust::unknown) trail_.steps.back().has_rival = has_rival(site, sp, bias);
    follow_throw(cursor_, site);
    return UWT_OK;
  }

  // Looks through the frame that was just left, from `sp`, and a little way above it.
  bool has_rival(const Site& site, uint64_t sp, uint64_t bias) const {
    constexpr uint64_t kWordsAbove = 64;
    constexpr uint64_t kMostWords = 1024;
    const uint64_t end = cursor_.sp() + kWordsAbove * arch_.word_size;
    const Bytes words = cursor_.memory.bytes_at(sp);
    ByteReader reader(
        words.first(std::min<uint64_t>({words.size(), end - sp, kMostWords * arch_.word_size})));
    LazyTable& table = *site.module->table(arch_);
    // A return address that is still in the link register is not on the stack.
    unsigned calls = trail_.steps.back().rule.opcode->command == UWT_FROM_LINK ? 1 : 0;
    while (reader.remaining() >= arch_.word_size) {
      const Address address = (reader.sized(arch_.word_size) & cursor_.regs.pc_mask) - bias;
      if (table.function_called_before(address) == site.entry) ++calls;
    }
    return calls > 1;
  }

  // A thread's first instructions have rows that were written for a caller.
  bool has_no_caller(const Site& site) const {
    const Binary& binary = *site.module->binary(arch_);
    const Address address = *site.place.address;
    if (binary.entry_point() == address) return true;
    const Segment* code = find_containing(binary.code(), address);
    return code != nullptr &&
           is_new_thread(snapshot_.thread, code->bytes.first(address - code->range.begin));
  }

  // A precise sample has the address of an instruction, and the registers from after it. Returns
  // nothing if the instruction's own rule is the one to follow.
  std::optional<uwt_status> step_retired(Site& site, Tracking tracking, Frame& frame) {
    using Kind = CodeReader::Glance::Kind;
    const auto [kind, size] = site.module->table(arch_)->code().instruction_at(site.row_address);
    const uint64_t next = cursor_.regs.pc + size;
    if (kind == Kind::call && !arch_.link_register &&
        cursor_.memory.read(cursor_.sp(), arch_.word_size) == next)
      cursor_.set(kSp, cursor_.sp() + arch_.word_size);
    if (kind == Kind::call || kind == Kind::other) return std::nullopt;

    // Not every processor reports so, and each way is taken only if it arrives after a call.
    Site* from = kind == Kind::ret ? &site : cursor_.site_at(next, false);
    const Rule rule = from != nullptr ? rule_of(*from, tracking) : Rule();
    const uwt_registers before = cursor_.regs;
    if (rule.exists() && step_by_rule(*from, rule, frame) == UWT_OK) {
      Site* caller = cursor_.site_at(cursor_.regs.pc, true);
      const bool is_true = caller != nullptr && (kind == Kind::ret && !arch_.link_register
                                                     ? caller->callee(arch_) == site.entry
                                                     : caller->follows_call(arch_));
      if (is_true) return UWT_OK;
    }
    cursor_.regs = before;
    cursor_.forget_failure();
    trail_.steps.back() = {&site};
    has_lost_return_ = kind == Kind::ret;
    return has_lost_return_ ? std::optional(UWT_STACK_TRUNCATED) : std::nullopt;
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

  Rule rule_of(Site& site, Tracking tracking) const {
    return unspool::rule_of(arch_, site, cursor_.regs.after_call != 0, tracking);
  }

  const Snapshot& snapshot_;
  const Arch& arch_;
  bool has_lost_return_ = false;
  StackCursor cursor_;
  LayoutStepper* managed_;
  size_t tracked_frames_;
  Trail& trail_;
};

}  // namespace

Rule rule_of(const Arch& arch, Site& site, bool after_call, Tracking tracking) {
  std::optional<Rule>& known = site.rules[std::to_underlying(tracking)];
  if (known) return *known;
  LazyTable* table = site.place.address ? site.module->table(arch) : nullptr;
  if (table == nullptr) return {};
  const Rule stated = table->compiled_rule(site.row_address, tracking);
  if (!stated.exists() || (stated.opcode->flags & UWT_CALLS_ONLY) != 0) site.trust = Trust::doubted;
  if (site.trust != Trust::doubted) return known.emplace(stated);
  known = table->rule(site.row_address, after_call, tracking);
  known->is_examined = true;
  return *known;
}

void walk_stack(const Snapshot& snapshot, LayoutStepper* managed, size_t tracked_frames,
                Stack& stack, Trail& trail) {
  stack.frames.clear();
  trail.clear();
  stack.shortfall = Shortfall::unknown;
  stack.end =
      snapshot.walked.empty() ? UWT_OK : retrace(snapshot, managed, tracked_frames, stack, trail);
  if (stack.end == UWT_OK) {
    Walk walk(snapshot, managed, tracked_frames, trail);
    stack.end = walk.run(stack.frames);
    stack.shortfall = walk.shortfall_of(stack.end);
  }
  stack.false_return.reset();
  cut_false_frames(stack, trail, snapshot.memory.is_whole);
}

}  // namespace unspool
