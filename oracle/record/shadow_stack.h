// The truth: for each live call of one thread, the state that its caller had.
//
// A call pushes a frame, and a tail call keeps it. All else is decided from where control goes and
// where SP is, never from symbols or rows:
//
// - Arriving at the frame's return address, by a return or with the frame gone from the stack, pops
//   it. SP may then differ from the caller's, as after `ret $4` or millicode that saves registers.
// - Any other return, or an indirect jump from above the frame, leaves it by a side door: longjmp,
//   a throw, a retpoline, a switch of coroutines. What its rows should say is then a matter of
//   intent, so it has no truth at all. If SP is now that of some caller, that caller runs.
// - Otherwise we are lost. The stack is suspended, and a frame of unknown origin stands in. It gets
//   its truth in hindsight, if it returns to where a suspended frame would have.
// - An indirect jump with a live frame is usually a `switch`, but may be a move to another stack.
//   The frame is doubted from then on: what follows has a truth only if the frame returns.
// - A signal pushes two frames, the trampoline's and the handler's. The first gets its truth in
//   hindsight too: the state that sigreturn restores.
#pragma once

#include <memory>

#include "oracle/record/trace_writer.h"

namespace unspool::oracle {

struct Transfer {
  uint64_t pc = 0;  // of the instruction
  uint64_t end = 0;
  Flow flow = Flow::other;
};

struct Frame {
  enum class Kind : uint8_t { call, unknown, signal };

  Kind kind = Kind::unknown;
  std::shared_ptr<Frame> caller{};
  uint64_t return_address = 0;
  uint64_t cfa = 0;
  trace::Registers registers{};  // on entry
  Transfer interrupted{};        // by a signal
  uint32_t id = 0;               // once a sample has named it
  bool only_takes_pc = false;    // it is of a call to the next instruction
  bool doubted = false;
  bool suspended = false;
  bool has_exited = false;
};

// By return address and CFA. Threads share them, because a coroutine may move to another thread.
using SuspendedFrames = std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<Frame>>;

class ShadowStack {
 public:
  ShadowStack(const Guest& guest, TraceWriter& writer, SuspendedFrames& suspended)
      : guest_(guest), machine_(guest.machine()), writer_(writer), suspended_(suspended) {}

  Frame& top() const { return *top_; }

  // Control has come from an instruction to `pc`. Returns whether that was a call.
  bool follow(const Transfer& from, uint64_t pc, uint64_t sp);

  // Whether the thread is at the start of a function that nothing has called.
  bool was_interrupted(const Transfer& from) const;
  void enter_handler(const Transfer& from, uint64_t sp, bool follows_sigreturn);

  // After sigreturn. Returns the transfer that the signal interrupted.
  Transfer leave_handler(uint64_t pc, uint64_t sp);

  // Makes the frame known to the trace.
  uint32_t id_of(Frame& frame);

 private:
  bool is_call(const Transfer& from, uint64_t pc) const;
  void push(uint64_t return_address, uint64_t sp);
  bool is_tail_call(const Transfer& from, uint64_t pc, uint64_t sp) const;
  bool is_side_door(const Transfer& from, uint64_t pc, uint64_t sp) const;
  void land(uint64_t pc, uint64_t sp);
  bool resume(uint64_t pc, uint64_t sp);
  void get_lost();
  void learn_caller(Frame& frame, uint64_t pc, uint64_t sp);
  void note_exit(Frame& frame, trace::Exit::Way way, uint64_t sp);

  const Guest& guest_;
  const Machine& machine_;
  TraceWriter& writer_;
  SuspendedFrames& suspended_;
  std::shared_ptr<Frame> top_ = std::make_shared<Frame>();  // the outermost is always unknown
};

}  // namespace unspool::oracle
