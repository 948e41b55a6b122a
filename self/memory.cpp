#include "self/memory.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <atomic>

namespace unspool::self {
namespace {

// For where process_vm_readv() is missing or forbidden. The kernel checks what a pipe is given.
bool copy_through_pipe(uint8_t* to, uintptr_t from, size_t size) {
  std::array<int, 2> ends{};
  if (system_call(SYS_pipe2, ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  size_t done = 0;
  while (done < size) {
    const long count =
        system_call(SYS_write, ends[1], from + done, std::min<size_t>(size - done, kPage));
    if (count <= 0 || system_call(SYS_read, ends[0], to + done, count) != count) break;
    done += count;
  }
  for (const int end : ends) system_call(SYS_close, end);
  return done == size;
}

// All of it, or false.
bool copy(void* to, uintptr_t from, size_t size) {
  const iovec local{to, size};
  const iovec remote{pointer_to(from), size};
  // The process's id would not do once its first thread has exited.
  const long count =
      system_call(SYS_process_vm_readv, system_call(SYS_gettid), &local, 1UL, &remote, 1UL, 0UL);
  if (count >= 0 || count == -EFAULT) return std::cmp_equal(count, size);
  return copy_through_pipe(static_cast<uint8_t*>(to), from, size);
}

// Asked to wake and to move no waiter, this only compares.
long compare_word(uintptr_t address, uint32_t word) {
  return system_call(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, nullptr, address, word);
}

// Only the thread and its signal handlers use this, and each value that it ever has is true.
struct StackBounds {
  std::atomic<uintptr_t> top;
  std::atomic<uintptr_t> low;
  std::atomic<uintptr_t> hole;  // the highest page below `low` that was found unreadable
};
[[gnu::tls_model("initial-exec")]] constinit thread_local StackBounds bounds{};

// Above all frames, the kernel puts AT_RANDOM's bytes on the first stack, and glibc puts a
// thread's variables on its stack.
uintptr_t find_top() {
  const bool is_first = system_call(SYS_gettid) == getpid();
  return is_first ? getauxval(AT_RANDOM) : address_of(&bounds);
}

// A guard page or a gap lies between the thread's stack and any other, such as a coroutine's.
[[gnu::noinline]] void grow_down_to(uintptr_t sp) {
  constexpr uintptr_t kMostGrowth = 64 << 20;
  if (bounds.top == 0) bounds.top = find_top() & -sizeof(uintptr_t);
  const uintptr_t low = bounds.low != 0 ? bounds.low : bounds.top;
  const uintptr_t first = sp & -kPage;
  if (low - first > kMostGrowth || first <= bounds.hole) return;
  for (uintptr_t page = first; page < low; page += kPage) {
    if (is_readable(page)) continue;
    bounds.hole = page;
    return;
  }
  bounds.low = first;
}

}  // namespace

bool is_readable(uintptr_t address) {
  const long result = compare_word(address & -sizeof(uint32_t), 1);
  return result == 0 || result == -EAGAIN;
}

bool holds_word(uintptr_t address, uint32_t word) { return compare_word(address, word) == 0; }

Bytes Window::at(uintptr_t address, size_t size) {
  const uintptr_t offset = address - start_;
  if (offset < held_.size() && size <= held_.size() - offset) return held_.subspan(offset, size);
  held_ = {};
  if (is_lasting_ && size <= kPage - address % kPage) {
    start_ = address & -kPage;
    if (!is_readable(start_)) return {};
    held_ = {pointer_to<uint8_t>(start_), kPage};
    return held_.subspan(address - start_, size);
  }
  std::span<uint8_t> buffer = small_;
  start_ = address & -kSize;
  if (size > kSize - address % kSize) {
    if (size > kSize && size > large_.size()) {
      if (!large_.empty()) unmap();
      void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pages == MAP_FAILED) return {};
      large_ = {static_cast<uint8_t*>(pages), size};
    }
    buffer = (size > kSize ? large_ : buffer).first(size);
    start_ = address;
  }
  if (!copy(buffer.data(), start_, buffer.size())) return {};
  held_ = buffer;
  return held_.subspan(address - start_, size);
}

void Window::unmap() {
  munmap(large_.data(), large_.size());
  large_ = {};
}

OwnStack OwnStack::reaching(uintptr_t sp) {
  if (bounds.low == 0 || sp < bounds.low) grow_down_to(sp);
  const uintptr_t low = bounds.low;
  if (low == 0 || low >= bounds.top) return {};
  return {low, bounds.top - low - (sizeof(uintptr_t) - 1)};
}

}  // namespace unspool::self
