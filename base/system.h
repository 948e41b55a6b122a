// System calls, with failures as errors.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "base/file.h"

namespace unspool {

// Throws, saying what could not be done and why, if `result` is negative.
void check_system_call(int64_t result, std::string_view action);

// Raises the limit on open files as far as it may go.
void allow_many_files();

// A mapping of a file changes when the file is overwritten, and faults if that gets shorter. A copy
// does neither.
File copy_of(const File& mapped);

// Closes its descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept { std::swap(number_, other.number_); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_ = -1;
};

}  // namespace unspool
