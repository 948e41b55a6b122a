#include "walker/live/outbox.h"

namespace unspool {
namespace {

constexpr size_t kMostHeldBytes = 128 << 20;

bool lacks_name(const Frame& frame) {
  return frame.pc && frame.place != nullptr && frame.place->module.empty() &&
         frame.place->function.empty();
}

size_t size_of(const Stack& stack) {
  return 2 * sizeof stack + (stack.frames.capacity() + stack.kernel_frames.size()) * sizeof(Frame);
}

}  // namespace

void Outbox::add(Stack stack, bool may_wait) {
  const bool waits = may_wait && std::ranges::any_of(stack.frames, lacks_name);
  if (!waits && held_.empty()) return sink_(stack);
  if (waits) awaited_.insert(stack.pid);
  stack.frames.shrink_to_fit();
  for (Frame& frame : stack.frames) frame.managed_name = places_.keep(frame.managed_name);
  bytes_ += size_of(stack);
  Held& held = held_.emplace_back(std::move(stack), waits);
  held.kernel_frames.assign(held.stack.kernel_frames.begin(), held.stack.kernel_frames.end());
  held.stack.kernel_frames = held.kernel_frames;
  held.stack.process_name = held.process_name = held.stack.process_name;
  held.stack.thread_name = held.thread_name = held.stack.thread_name;
  send();
}

void Outbox::end_program(uint32_t pid, JitNames* names) {
  if (awaited_.erase(pid) == 0) return;
  for (Held& held : held_) {
    if (held.stack.pid != pid || !std::exchange(held.waits, false) || names == nullptr) continue;
    for (Frame& frame : held.stack.frames) {
      if (!lacks_name(frame)) continue;
      const Address address = *frame.pc - (&frame == held.stack.frames.data() ? 0 : 1);
      frame.place =
          places_.add({.module = {}, .function = names->find(address, held.stack.time).text});
    }
  }
  send();
}

void Outbox::send() {
  for (; !held_.empty() && (!held_.front().waits || bytes_ > kMostHeldBytes); held_.pop_front()) {
    bytes_ -= size_of(held_.front().stack);
    sink_(held_.front().stack);
  }
}

}  // namespace unspool
