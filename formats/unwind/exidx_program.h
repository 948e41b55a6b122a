// One entry of the ARM exception tables. unspool_backtrace() compiles this too.
#pragma once

#include "arch/arch.h"
#include "formats/unwind/small_stack.h"

namespace unspool {

// An entry is two words: where its function starts, and this, its program, or a link to that.
constexpr uint32_t kCantUnwind = 1;

inline Address prel31(Address place, uint32_t word) {
  return static_cast<uint32_t>(place + sign_extend(word, 31));
}

struct ExidxProgram {
  SmallStack<uint8_t, 32> instructions;
  std::optional<Address> lsda;

  // Nothing if the instructions refuse to unwind.
  std::optional<Row> run(const Arch& arch) const;
};

Address exidx_program_address(Address entry, uint32_t second_word);
ExidxProgram read_exidx_program(Address start, Bytes bytes);

}  // namespace unspool
