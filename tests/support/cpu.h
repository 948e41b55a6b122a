// A binary loaded into Unicorn, at its link-time addresses.
#pragma once

#include <unicorn/unicorn.h>

#include <map>

#include "tests/support/tools.h"

namespace unspool::test {

class Cpu {
 public:
  // Any other address is mapped on first use, and reads as zero. Imports point into such memory.
  explicit Cpu(const ElfFile& elf);
  ~Cpu();
  Cpu(const Cpu&) = delete;
  Cpu& operator=(const Cpu&) = delete;

  uint64_t get(Register reg) const;  // also kPc
  void set(Register reg, uint64_t value);
  bool read(uint64_t address, void* buffer, size_t size) const;
  uint64_t read_number(uint64_t address, unsigned size) const;
  void write(uint64_t address, Bytes bytes);

  // `start` has the Thumb bit if it needs one. Returns false if the instruction faults.
  bool step(uint64_t start);

  // Calls a function by the ABI, runs it until it returns, and gives its result.
  uint64_t call(uint64_t function, const std::vector<uint64_t>& arguments);

  std::function<void(uint64_t pc, unsigned size)> before_instruction;
  std::vector<Range> stores;  // since the last step began

  static constexpr uint64_t kStackTop = 0x7000'0000;
  static constexpr uint64_t kReturnAddress = 0x7100'0000;

 private:
  void map_around(uint64_t address);

  const Arch& arch_;
  uc_engine* engine_ = nullptr;
  std::map<Register, int> numbers_;
  std::vector<Register> argument_registers_;
  Register result_register_ = 0;
  size_t chunk_count_ = 0;
};

}  // namespace unspool::test
