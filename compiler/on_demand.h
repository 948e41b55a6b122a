// What compile() would give at an address, for the price of reading one entry.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <map>

#include "compiler/compile.h"
#include "compiler/opcode_numbers.h"
#include "formats/entry_map.h"

namespace unspool {

class OpcodesOnDemand {
 public:
  OpcodesOnDemand(const Program& program, const CompileOptions& options);

  // A table whose last opcode is that of `address`. It lasts as long as this does.
  const Sidecar& table_for(Address address);

 private:
  struct Change {
    Address address;
    uint32_t opcode;
  };

  uint32_t opcode_at(Address address);
  std::span<const Change> changes_in(const Extent& extent);

  const Program& program_;
  EntryMap extents_;
  RegisterSet tracked_;
  OpcodeNumbers<128> numbers_;  // small, as a recording may have thousands of programs
  std::vector<Change> changes_;
  llvm::DenseMap<const Entry*, std::pair<size_t, size_t>> places_;  // in `changes_`, and how many
  std::map<uint32_t, Sidecar> tables_;                              // by opcode
};

}  // namespace unspool
