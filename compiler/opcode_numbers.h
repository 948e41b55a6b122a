#pragma once

#include "base/interner.h"
#include "compiler/opcode.h"

namespace unspool {

// Numbers the opcodes of rows. Nearly every row moves no tracked register but the frame pointer,
// and is like a recent one, so those skip lowering.
template <unsigned kRecentCount>
class OpcodeNumbers {
 public:
  OpcodeNumbers(const Arch& arch, RegisterSet tracked)
      : arch_(arch),
        tracked_(tracked),
        unusual_((tracked | RegisterSet::of(kSp)) - RegisterSet::of(kFp)) {
    opcodes.intern(Lowered{}.words());
  }

  [[gnu::always_inline]] uint32_t of(const Row& row) {
    if (!(row.moved() & unusual_).empty() || row.signal_frame) return lower_and_intern(row);
    // Offsets are multiples of 4, and the factors only spread the usual rows over the slots.
    const uint32_t hash = row.cfa.offset + row[kFp].offset * 67U + row.cfa.base * 244U;
    Recent& recent = recent_[hash / 4 % kRecentCount];
    // The row's other fields, side by side, for one comparison.
    const uint32_t flags = std::to_underlying(row.source) * 4 + row.signed_ra * 2 + row.calls_only;
    if (recent.cfa != row.cfa || recent.ra != row.ra || recent.fp != row[kFp] ||
        recent.flags != flags) [[unlikely]] {
      remember(recent, row, flags);
    }
    return recent.opcode;
  }

  uint32_t of_corrupt(Source source) {
    return opcodes.intern(Lowered::unsupported(Unsupported::corrupt_entry, source).words());
  }

  Interner<uint32_t> opcodes;

 private:
  struct alignas(64) Recent {
    Location cfa, ra, fp;
    uint32_t flags = ~0U;
    uint32_t opcode = 0;
  };

  [[gnu::noinline]] void remember(Recent& recent, const Row& row, uint32_t flags) {
    recent = {row.cfa, row.ra, row[kFp], flags, lower_and_intern(row)};
  }

  [[gnu::noinline]] uint32_t lower_and_intern(const Row& row) {
    lower(arch_, tracked_, row, lowered_);
    return opcodes.intern(lowered_.words());
  }

  const Arch& arch_;
  RegisterSet tracked_;
  RegisterSet unusual_;
  Lowered lowered_{};
  std::array<Recent, kRecentCount> recent_{};
};

}  // namespace unspool
