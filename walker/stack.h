// What a walk gives.
#pragma once

#include "arch/arch.h"
#include "base/parallel.h"
#include "runtime/registers.h"

namespace unspool {

enum class FrameKind : uint8_t { native, signal, interpreted, compiled, boundary };

// How a frame's caller was found.
enum class Method : uint8_t { table, repaired, frame_pointer, runtime };

// What lies behind a stack's end, where the walk can tell more than the end's name does.
enum class Shortfall : uint8_t {
  unknown,
  copy_full,      // the sample's copy of the stack was as large as it could be
  copy_short,     // the kernel copied less than it was asked to
  other_stack,    // the caller is on another stack than the one that was copied
  just_returned,  // a precise sample of a return, whose address is already off the stack
  overwritten,    // a rule that is proved right led to no return address
  chain_ended,    // the sample has only the kernel's own chain of frame pointers
  no_chain,       // the sample has only its PC
};

std::string_view name_of(FrameKind kind);
std::string_view name_of(Method method);
std::string_view name_of(uwt_status end);

struct SourcePosition {
  std::string_view file{};  // empty if unknown
  uint32_t line = 0;
};

// A function that the compiler merged into its caller.
struct InlinedCall {
  std::string_view function;  // demangled; empty without a name
  SourcePosition inside;      // where in it the code is
  SourcePosition call;        // where its caller calls it
};

// A place in the code. Every frame that is there points to the same one.
struct Place {
  std::string_view module;           // empty for anonymous memory
  std::optional<Address> address{};  // link-time; nothing if the module's file is not at hand
  std::string_view function{};       // demangled; empty without a name
  std::optional<Address> function_start{};
  Bytes build_id{};
  SourcePosition source{};             // of the innermost function here
  std::vector<InlinedCall> inlined{};  // innermost first

  // Where in `function` itself the code is.
  SourcePosition own_source() const { return inlined.empty() ? source : inlined.back().call; }
};

struct Frame {
  std::optional<uint64_t> pc;    // a frame in an interpreter's own chain has none
  const Place* place = nullptr;  // null outside all mapped code
  FrameKind kind = FrameKind::native;
  Method method = Method::table;

  // For a managed frame, as far as memory allows.
  std::optional<uint64_t> managed_method{};
  std::optional<uint32_t> bytecode_offset{};
  std::string_view managed_name{};

  const Place& known_place() const {
    static const Place kNowhere{};
    return place != nullptr ? *place : kNowhere;
  }
  std::string_view function() const {
    return managed_name.empty() ? known_place().function : managed_name;
  }
};

// What a sample was taken on.
struct SampledEvent {
  std::string name;
  bool counts_nanoseconds = false;
  bool is_in_profile = true;  // a profile adds up one event only
};

struct Stack {
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t time = 0;
  const Arch* arch = nullptr;
  uwt_status end = UWT_NO_USER_STATE;
  std::vector<Frame> frames{};  // innermost first
  Shortfall shortfall = Shortfall::unknown;
  std::optional<uint64_t> false_return{};  // stood where the last frame's return address should

  // Where they are known.
  std::string_view process_name{};
  std::string_view thread_name{};
  const SampledEvent* event = nullptr;
  uint64_t period = 1;                     // how many events the sample stands for
  std::span<const Frame> kernel_frames{};  // innermost first

  // Of the thread that took the signal for which a core was written.
  std::string_view signal{};
  std::optional<uint64_t> fault_address{};
};

// What there is to say of the samples as a whole.
struct SamplingReport {
  uint64_t lost = 0;    // dropped by the kernel
  uint32_t copied = 0;  // the bytes of stack that each sample asked for
  std::string event{};  // that the profile is of
  std::vector<std::pair<std::string, uint64_t>> other_events{};  // and their numbers of samples
};

// The stack is valid only during the call, but its places last as long as their Modules.
using StackSink = FunctionRef<void(const Stack&)>;

}  // namespace unspool
