#pragma once

#include "emulator/repair/derive.h"

namespace unspool {

// Quick looks at one function at a time, for those who cannot wait for a whole program.
class SpotCheck {
 public:
  explicit SpotCheck(const Program& program);

  // The FDE that holds `address`, if it can be analysed without the code around it.
  std::optional<Range> function_at(Address address) const;

  // The stretch around `address`, within `limit`, that has no such FDE.
  Range gap_around(Address address, Range limit) const;

  // Proved; unproven, if repair would leave it as it is; or wrong, if it may need repair.
  // `worker` is that of a parallel loop, or else zero.
  Verdict verdict_on(Range function, unsigned worker);

  // The rows of a function that need not return as the ABI says.
  DerivedRanges derive_rows(const Symbol& function);

  // Whether `pointer` could be a return address.
  bool follows_call(Address pointer);

  // Where the instruction that ends at `address` goes, if it is the usual direct call.
  std::optional<Address> direct_callee(Address address);

 private:
  std::optional<Located> call_before(CodeAddress end, unsigned size);

  Image image_;
  const CheckPlan checking_ = CheckPlan::of_own_rows(image_);
  const CheckPlan deriving_ = deriving(Derive::everything, {});
  PerWorker<FunctionCheck> checks_;
  std::unique_ptr<FunctionCheck> deriver_;
};

}  // namespace unspool
