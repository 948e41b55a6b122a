// What examining parts of one binary has found. A store keeps it, in DIR/repairs, so that a later
// run need not look again.
#pragma once

#include <map>

#include "compiler/sidecar.h"
#include "emulator/verdict.h"
#include "formats/elf/binary.h"

namespace unspool {

// The repairs for a stretch of code.
struct Patch {
  std::vector<Range> repaired{};  // both are sorted and disjoint
  std::vector<Range> wrong{};
  std::optional<Sidecar> sidecar{};  // if anything is repaired
};

class RepairCache {
 public:
  // With no `store`, nothing outlasts the run.
  RepairCache(const Binary& binary, const std::string& store);

  std::optional<Verdict> verdict(Range function) const;
  void add_verdict(Range function, Verdict verdict);

  const Patch* patch(Range scope) const;
  const Patch& add_patch(Range scope, Patch patch);

  void save() const;

 private:
  // The code is part of the key, as a binary can be edited without a new build id.
  uint64_t key_of(Range range) const;
  void load(Bytes bytes);

  const ElfFile& elf_;
  std::string path_;
  std::map<uint64_t, Verdict> verdicts_;
  std::map<uint64_t, Patch> patches_;
  bool has_grown_ = false;
};

}  // namespace unspool
