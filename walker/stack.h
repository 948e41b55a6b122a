// What a walk gives.
#pragma once

#include "arch/arch.h"
#include "base/parallel.h"
#include "runtime/registers.h"

namespace unspool {

enum class FrameKind : uint8_t { native, signal, interpreted, compiled, boundary };

// How a frame's caller was found.
enum class Method : uint8_t { table, repaired, frame_pointer, runtime };

std::string_view name_of(FrameKind kind);
std::string_view name_of(Method method);
std::string_view name_of(uwt_status end);

// A place in the code. Every frame that is there points to the same one.
struct Place {
  std::string_view module;           // empty for anonymous memory
  std::optional<Address> address{};  // link-time; nothing if the module's file is not at hand
  std::string_view function{};       // demangled; empty without a name
  std::optional<Address> function_start{};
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
    static constexpr Place kNowhere{};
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

  // Where they are known.
  std::string_view process_name{};
  std::string_view thread_name{};
  const SampledEvent* event = nullptr;
  uint64_t period = 1;  // how many events the sample stands for
};

// The stack is valid only during the call, but its places last as long as their Modules.
using StackSink = FunctionRef<void(const Stack&)>;

}  // namespace unspool
