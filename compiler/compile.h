#pragma once

#include "compiler/opcode.h"
#include "compiler/sidecar.h"
#include "formats/program.h"

namespace unspool {

struct CompileOptions {
  bool all_registers = false;  // every callee-saved general register, not only the frame pointer
  bool repair = false;
  Range scope = kEveryAddress;  // a table of less is good only for lookups there, and is not stored
};

struct Compiled {
  Sidecar sidecar;
  std::vector<Damage>
      damage;  // corrupt entries, each of which cost one function, or the safepoints
};

Compiled compile(const Program& program, const CompileOptions& options);

// Compiles rows from anywhere; the first of `sources` wins. `elf` says which gaps are padding.
Compiled compile_sources(const Program& program, std::span<const RowSource* const> sources,
                         RegisterSet tracked, uwt_header header = {});

// A table that holds `opcode` as its last, for steps to be taken with. It describes no real code.
Sidecar compile_opcode(const Program& program, RegisterSet tracked, const Lowered& opcode);

// The registers that compile() has a step recover.
RegisterSet tracked_in(const Program& program, const CompileOptions& options);

// The build id, or a hash of the contents for a file without one.
std::vector<uint8_t> identity_of(const Program& program);

// A hash of all that decides a sidecar's bytes, given the identity of the code.
uint64_t recipe_for(const Program& program, const CompileOptions& options);

}  // namespace unspool
