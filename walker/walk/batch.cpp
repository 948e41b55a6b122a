// Walks each stack of a batch, has the doubtful functions checked in parallel, and walks again the
// stacks whose rules are now outdated. That ends because a site is doubted at most once.
#include "walker/walk/batch.h"
#include "walker/walk/chain.h"

namespace unspool {
namespace {

// A walk reads each return address only once it has the one before, and would wait for each. Those
// of the outer frames are mostly where they were in a recent sample.
void prefetch(const Snapshot& snapshot, const Trail& previous) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kInnerFrames = 1 << 10;
  const Address sp = snapshot.thread.values[kSp];
  const Bytes stack = snapshot.memory.bytes_at(sp);
  for (size_t at = 0; at < std::min(stack.size(), kInnerFrames); at += kCacheLine)
    __builtin_prefetch(&stack[at]);
  for (const Trail::Step& step : previous.steps) {
    if (const uint64_t at = step.sp - 1 - sp; at < stack.size()) __builtin_prefetch(&stack[at]);
  }
}

}  // namespace

LayoutStepper* BatchWalker::stepper_for(const Snapshot& snapshot) {
  const auto [known, is_new] = steppers_.try_emplace(snapshot.thread.pid);
  auto& [version, stepper] = known->second;
  if (is_new || version != snapshot.space->file_version()) {
    version = snapshot.space->file_version();
    stepper = LayoutStepper::find(layout_, *snapshot.space, *snapshot.thread.arch);
  }
  return stepper ? &*stepper : nullptr;
}

void BatchWalker::walk_one(const Snapshot& snapshot, Result& result) {
  const ThreadState& thread = snapshot.thread;
  auto& [stack, trail] = result;
  stack = {thread.pid,  thread.tid,        thread.time,
           thread.arch, UWT_NO_USER_STATE, std::move(stack.frames)};
  stack.frames.clear();
  trail.clear();
  if (thread.arch == nullptr) return;
  const bool has_registers = thread.pc && thread.known.contains(kSp) && thread.values[kSp] != 0;
  const bool has_only_chain =
      !snapshot.chain.empty() && snapshot.memory.bytes_at(thread.values[kSp]).empty();
  if (snapshot.walked.empty() && (!has_registers || has_only_chain))
    return follow_chain(snapshot, stack);
  // A user's layout may read any register.
  for (size_t tracked_frames = layout_ != nullptr ? kMaxDepth : 0;;) {
    walk_stack(snapshot, stepper_for(snapshot), tracked_frames, stack, trail);
    if (stack.end != UWT_REGISTER_UNKNOWN || stack.frames.size() <= tracked_frames + 1) break;
    tracked_frames = std::max(stack.frames.size() - 1, 2 * tracked_frames);
  }
  checks_.add(*thread.arch, trail, stack.end);
}

void BatchWalker::begin(std::span<const Snapshot> snapshots, Batch& batch,
                        FunctionRef<void()> before_checks) {
  batch.snapshots = snapshots;
  if (batch.results.size() < snapshots.size()) batch.results.resize(snapshots.size());
  for (size_t index = 0; index < snapshots.size(); ++index) {
    if (index > 0 && index + 1 < snapshots.size())
      prefetch(snapshots[index + 1], batch.results[index - 1].trail);
    walk_one(snapshots[index], batch.results[index]);
  }
  if (before_checks) before_checks();
  batch.round = checks_.start_round();
}

void BatchWalker::finish(Batch& batch, Sink sink) {
  const auto& [snapshots, results, round] = batch;
  checks_.finish_round(round);
  do {
    for (size_t index = 0; index < snapshots.size(); ++index) {
      if (!is_outdated(results[index].trail)) continue;
      prefetch(snapshots[index], results[index].trail);
      walk_one(snapshots[index], batch.results[index]);
    }
  } while (checks_.settle());
  for (size_t index = 0; index < snapshots.size(); ++index) sink(index, batch.results[index].stack);
}

void BatchWalker::walk(std::span<const Snapshot> snapshots, Sink sink,
                       FunctionRef<void()> before_checks) {
  begin(snapshots, batch_, before_checks);
  finish(batch_, sink);
}

}  // namespace unspool
