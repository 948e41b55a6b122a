#pragma once

#include "arch/arch.h"

namespace unspool {

// A thread's user registers, as a sample or a core holds them.
struct ThreadState {
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t time = 0;           // in nanoseconds
  const Arch* arch = nullptr;  // null if even the recording does not say
  std::optional<uint64_t> pc{};
  RegisterSet known{};
  std::array<uint64_t, kMaxGeneralRegisters> values{};
  uint16_t vector_granules = 0;  // zero unless it was recorded

  // Also takes kPc, and ignores kNoRegister.
  void set(Register reg, uint64_t value) {
    value = low_bits(value, arch->word_size * 8);
    if (reg == kPc) pc = value;
    if (reg >= kMaxGeneralRegisters) return;
    values[reg] = value;
    known.insert(reg);
  }
};

// Which file, on the machine that had it. A number is reused with a new generation.
struct Inode {
  uint32_t major_device;
  uint32_t minor_device;
  uint64_t number;
  uint64_t generation;  // zero if unknown
  auto operator<=>(const Inode&) const = default;
};

// Something that a process has mapped.
struct Mapped {
  Range range;
  uint64_t file_offset = 0;
  bool executable = true;
  std::string_view path{};
  Bytes build_id{};
  std::optional<Inode> inode{};  // the kernel gives either this or the build id
};

}  // namespace unspool
