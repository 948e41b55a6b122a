// Go runs its scheduler, C code and the vDSO on the thread's own stack, and all else on the stacks
// of goroutines. Its table marks the few functions that switch between them. Such a function's
// frame is still where it was made, and only SP has moved away.
//
// Where the old SP is kept differs by function, release and architecture, and so do most offsets in
// the runtime's structures. So this lists the values that it could be, and takes the first at which
// the frame's return address follows a call of that very function.
#include "walker/step/go.h"

#include <llvm/ADT/SmallVector.h>
#include "arch/process.h"

namespace unspool {
namespace {

// Words in runtime.g, which is a goroutine or one of a thread's own stacks. Go's compiler and
// runtime/cgo know the first of these offsets, and the assembly of every release the others.
constexpr unsigned kStackTopWord = 1, kThreadWord = 6, kSavedSpWord = 7;

// runtime.m, a thread, points to each of its g within this many words.
constexpr unsigned kThreadWords = 64;

// asmcgocall keeps the g, and how deep its stack was, within this many words of the new SP.
constexpr unsigned kScratchWords = 8;

using Words = llvm::SmallVector<uint64_t, kMaxGeneralRegisters>;

class Switch {
 public:
  Switch(StackCursor& cursor, const GoInstruction& here)
      : cursor_(cursor), arch_(cursor.arch), here_(here), word_(arch_.word_size) {}

  // Leaves the frame as if SP were `sp`, whatever called it.
  bool leave(uint64_t sp) {
    const std::optional<uint64_t> pc = return_address(sp);
    if (!pc || !cursor_.is_code(*pc)) return false;
    const std::optional<uint64_t> link = frame_link(cursor_, here_, sp);
    cursor_.step_to_caller(*pc, sp + here_.depth + (arch_.link_register ? 0 : word_));
    if (link) cursor_.set(kFp, *link);
    return true;
  }

  bool cross(const ThreadState& thread) {
    const bool is_interrupted = cursor_.regs.after_call == 0;
    if (is_interrupted && leave_if_called(cursor_.sp())) return true;
    // A function with a frame of its own has pointed the frame pointer at it.
    if (const std::optional<uint64_t> pointer = cursor_.frame_pointer();
        pointer && process_abi(arch_).go_keeps_frame_pointer && here_.depth > 0) {
      const uint64_t sp = *pointer - record_offset(arch_, here_);
      if (leave_if_called(sp)) return true;
      // C calls back into Go through a pointer.
      if (!is_interrupted && is_callback() &&
          cursor_.is_return_address(return_address(sp).value_or(0)))
        return leave(sp);
    }
    const Words saved = saved_stack_pointers(thread);
    return std::ranges::any_of(saved, [&](uint64_t sp) { return leave_if_called(sp); }) ||
           leave_if_called(cursor_.sp());
  }

  // From SP to where a function that has a frame keeps its caller's frame pointer.
  static int64_t record_offset(const Arch& arch, const GoInstruction& here) {
    return (arch.link_register ? 0 : here.depth) - arch.word_size;
  }

  // The caller's frame pointer, for the frame at `sp`.
  static std::optional<uint64_t> frame_link(const StackCursor& cursor, const GoInstruction& here,
                                            uint64_t sp) {
    if (!process_abi(cursor.arch).go_keeps_frame_pointer) return std::nullopt;
    const uint64_t record = sp + record_offset(cursor.arch, here);
    const bool is_saved =
        here.depth > 0 && (cursor.regs.after_call != 0 || cursor.frame_pointer() == record);
    return is_saved ? cursor.memory.read(record, cursor.arch.word_size) : cursor.frame_pointer();
  }

 private:
  bool is_callback() const { return here_.function == "runtime.cgocallback"; }

  uint64_t word_at(uint64_t address, unsigned index) const {
    return cursor_.memory.read(address + index * word_, word_).value_or(0);
  }

  std::optional<uint64_t> return_address(uint64_t sp) const {
    if (!arch_.link_register) return cursor_.memory.read(sp + here_.depth, word_);
    return here_.depth > 0 ? cursor_.memory.read(sp, word_) : cursor_.get(*arch_.link_register);
  }

  // The call may be of a variant that jumps here, such as morestack_noctxt.
  bool leave_if_called(uint64_t sp) {
    const uint64_t pc = return_address(sp).value_or(0) & cursor_.regs.pc_mask;
    Site* caller = cursor_.site_at(pc, true);
    if (caller == nullptr || !caller->go) return false;
    const std::optional<GoInstruction> callee =
        find_go_instruction(caller->module->binary(arch_)->sources(), caller->callee(arch_));
    return callee && callee->function.starts_with(here_.function) && leave(sp);
  }

  // A thread's first word is the g of its own stack, which points back to it.
  bool is_thread(uint64_t thread) const {
    return thread != 0 && word_at(word_at(thread, 0), kThreadWord) == thread;
  }

  Words saved_stack_pointers(const ThreadState& state) const {
    Words scratch;
    for (unsigned index = 0; index < kScratchWords; ++index)
      scratch.push_back(word_at(cursor_.sp(), index));
    Words found;
    uint64_t thread = 0;
    for (const uint64_t g : scratch) {
      if (!is_thread(word_at(g, kThreadWord))) continue;
      thread = word_at(g, kThreadWord);
      for (const uint64_t depth : scratch) found.push_back(word_at(g, kStackTopWord) - depth);
    }
    // Most architectures keep the current g in a register.
    for (const Register reg : state.known) {
      const uint64_t candidate = word_at(state.values[reg], kThreadWord);
      if (thread == 0 && is_thread(candidate)) thread = candidate;
    }
    for (unsigned index = 0; thread != 0 && index < kThreadWords; ++index) {
      const uint64_t g = word_at(thread, index);
      if (word_at(g, kThreadWord) != thread) continue;
      // morestack saves its caller's SP, and the others their own.
      found.append({word_at(g, kSavedSpWord), word_at(g, kSavedSpWord) - word_});
    }
    return found;
  }

  StackCursor& cursor_;
  const Arch& arch_;
  const GoInstruction& here_;
  unsigned word_;
};

// The signal handler makes it look as if the interrupted instruction had called these.
bool is_injected(std::string_view function) {
  return function == "runtime.sigpanic" || function == "runtime.asyncPreempt" ||
         function == "runtime.debugCallV2";
}

}  // namespace

std::optional<uwt_status> step_go_runtime(StackCursor& cursor, const Site& site,
                                          const ThreadState& thread) {
  const GoInstruction& here = *site.go;
  // Go's .debug_frame may call it outermost, and no call leads to it.
  if (here.function == "runtime.sigtramp")
    return Switch(cursor, here).leave(cursor.sp()) ? UWT_OK : UWT_STACK_TRUNCATED;
  if (!here.switches_stacks) return std::nullopt;
  // It never returns, and the goroutine that called it may be running elsewhere by now.
  if (here.function == "runtime.mcall" && cursor.regs.after_call != 0) return UWT_ROOT;
  if (Switch(cursor, here).cross(thread)) return UWT_OK;
  if (!cursor.memory.is_whole && cursor.regs.after_call != 0) return UWT_STACK_TRUNCATED;
  return std::nullopt;
}

uwt_status step_go_by_rule(StackCursor& cursor, const Site& site, const Rule& rule) {
  const std::optional<uint64_t> link = Switch::frame_link(cursor, *site.go, cursor.sp());
  const uwt_status status = cursor.step_by_rule(rule);
  if (status == UWT_UNSUPPORTED_RULE && site.go->switches_stacks && !cursor.memory.is_whole)
    return UWT_STACK_TRUNCATED;
  if (status != UWT_OK) return status;
  if (link) cursor.set(kFp, *link);
  // Where there is a link register, the rule has said so already.
  if (is_injected(site.go->function)) cursor.regs.after_call = 0;
  return UWT_OK;
}

}  // namespace unspool
