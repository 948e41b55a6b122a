#pragma once

#include "emulator/check/examiner.h"
#include "emulator/repair/soundness.h"

namespace unspool {

struct Repairs {
  std::unique_ptr<RowSource> rows;  // to take precedence over the binary's own
  uint32_t functions = 0;           // that they touch
  uint32_t new_functions = 0;       // of those, the ones that had no entry
  std::vector<Range> wrong;         // where the stated rows are; sorted and disjoint
};

// Rows for the instructions in `scope` whose stated rows are wrong, missing, or only hold at calls.
Repairs repair(const Binary& binary, Range scope = kEveryAddress);

// Quick looks at one function at a time, for those who cannot wait for a whole binary.
class SpotCheck {
 public:
  explicit SpotCheck(const Binary& binary);

  // The FDE that holds `address`, if it can be examined without the code around it.
  std::optional<Range> function_at(Address address) const;

  // The stretch around `address`, within `limit`, that has no such FDE.
  Range gap_around(Address address, Range limit) const;

  // `worker` is that of a parallel loop, or else zero.
  Soundness examine(Range function, unsigned worker);

  // The rows of a function that need not return as the ABI says.
  std::vector<DerivedRange> derive_rows(const Symbol& function);

  // Whether `pointer`, which may have a Thumb bit, could be a return address.
  bool follows_call(Address pointer);

  // Where the instruction that ends at `address` goes, if it is the usual direct call.
  std::optional<Address> direct_callee(Address address);

 private:
  std::optional<Located> call_before(CodeAddress end, unsigned size);

  Image image_;
  const Brief judging_;
  const Brief deriving_{{}, false, Brief::Derive::everything};
  PerWorker<Examiner> judges_;
  std::unique_ptr<Examiner> deriver_;
};

// One row for each stretch, where functions that share code agree on it, and otherwise none that
// an unwinder could use.
std::vector<DerivedRange> reconcile(std::vector<DerivedRange> derived);

}  // namespace unspool
