// Chooses which runs are worth storing once, as patterns.
#pragma once

#include "compiler/runs.h"
#include "runtime/format.h"

namespace unspool {

constexpr size_t kEntryBytes = 3;

struct Patterns {
  static constexpr uint32_t kSpelledOut = ~0U;

  // Of each run: its opcode if it has one row, its pattern, or kSpelledOut for an entry a row.
  std::vector<uint32_t> ids;
  std::vector<uint64_t> patterns;
  Interner<uint16_t> chains;
};

class PatternRanking {
 public:
  explicit PatternRanking(const Runs& runs);

  // The bytes that the best patterns save, if opcodes and patterns together have `id_limit` ids.
  uint64_t saving(uint32_t id_limit) const;
  Patterns choose(uint32_t id_limit) const;

 private:
  struct Candidate {
    uint64_t saving;
    uint32_t run;
  };
  std::span<const Candidate> best(uint32_t id_limit) const;

  const Runs& runs_;
  std::vector<Candidate> candidates_;  // best first
};

}  // namespace unspool
