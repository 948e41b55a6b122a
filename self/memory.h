// Reading this process's memory without ever faulting.
//
// To test an address and then read it is a race with munmap() in another thread. So only memory
// that cannot go away is read directly: the thread's own stack, and the modules that the program
// started with. The kernel copies the rest.
#pragma once

#include <array>
#include <cerrno>
#include <optional>

#include <unistd.h>

#include "base/bytes.h"

namespace unspool::self {

constexpr uintptr_t kPage = 4096;  // every page size is a multiple

template <class T = void>
T* pointer_to(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Keeps `errno`, and is no cancellation point. A failure gives the negated error.
long system_call(long number, auto... arguments) {
  const int saved = errno;
  const long result = syscall(number, arguments...);
  const int error = std::exchange(errno, saved);
  return result == -1 ? -error : result;
}

// These two take the cheapest system call that reads memory.
bool is_readable(uintptr_t address);
bool holds_word(uintptr_t address, uint32_t word);

// A copy of the memory around what was last asked for.
class Window {
 public:
  // Memory that `is_lasting` needs no copy, once it is known to be there.
  explicit Window(bool is_lasting = false) : is_lasting_(is_lasting) {}
  Window(const Window&) = delete;
  ~Window() {
    if (!large_.empty()) unmap();
  }

  // Empty if it cannot be read. It lasts until the next call.
  Bytes at(uintptr_t address, size_t size);

 private:
  static constexpr size_t kSize = 512;
  void unmap();

  bool is_lasting_;
  uintptr_t start_ = 0;
  Bytes held_;
  std::span<uint8_t> large_;
  std::array<uint8_t, kSize> small_;
};

// The part of the thread's own stack that is known to be mapped.
struct OwnStack {
  uintptr_t low = 0;
  uintptr_t size = 0;

  bool holds(uintptr_t word) const { return word - low < size; }

  // Grown down to `sp`, if that is on it.
  static OwnStack reaching(uintptr_t sp);
};

}  // namespace unspool::self
