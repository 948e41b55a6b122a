// A stack that no program made: each frame is at a row of a table, and has the size that it gives.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "compiler/sidecar.h"

namespace unspool {

struct HostWalk {
  std::vector<uint64_t> pcs;
  uwt_status end;
};

class SyntheticStack {
 public:
  explicit SyntheticStack(const Sidecar& sidecar);

  // Starts a new stack, whose innermost frame is at the row's first byte.
  void begin(Range row, uint32_t opcode);

  // Adds a caller that returns to the row's end. Returns false, and changes nothing, if the row
  // needs a register that only an innermost frame has, or if the stack has ended.
  bool add_caller(Range row, uint32_t opcode);

  // Whether a row can be anywhere in a stack, given a frame pointer.
  static bool suits_outer_frames(const Sidecar& sidecar, uint32_t opcode);

  const uwt_registers& innermost() const { return innermost_; }
  bool read(uint64_t address, std::span<uint8_t> buffer) const;

  // The host runtime's walk. The outermost return address is null, and is not a frame.
  HostWalk walk(size_t max_frames) const;

 private:
  static constexpr uint64_t kPageSize = 4096;
  using Page = std::array<uint8_t, kPageSize>;

  // Where a register's value comes from, while nothing has relied on it yet.
  struct Origin {
    enum class Kind : uint8_t { fixed, innermost, slot } kind = Kind::fixed;
    uint64_t where = 0;  // a register, or an address
  };

  void lay_out(uint32_t opcode);
  void choose(Register reg, uint64_t value);
  void set(Origin origin, uint64_t value);
  uint64_t address_of(const Location& location, uint64_t cfa);
  Origin origin_of(const Location& location, uint64_t cfa);
  uwt_status step(uint32_t opcode, uwt_registers& regs) const;

  const Sidecar& sidecar_;
  std::vector<Row> rows_;  // by opcode
  llvm::DenseMap<uint64_t, uint32_t> page_numbers_;
  std::vector<Page> pages_;
  uwt_registers innermost_{};
  uwt_registers outermost_{};
  std::array<Origin, UWT_REGISTERS> origins_;
  Origin return_address_;
};

}  // namespace unspool
