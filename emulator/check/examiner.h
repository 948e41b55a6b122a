// Analyses functions one at a time, and says all that there is to say about each.
#pragma once

#include "emulator/check/judge.h"

namespace unspool {

// Rows to be judged: one source of the binary, or a sidecar.
struct Claim {
  const EntryMap* extents;
  RegisterSet registers;  // those that its rows speak of
};

struct Brief {
  std::vector<Claim> claims;
  bool calls_only = false;
  enum class Derive : uint8_t { nothing, repairs, everything } derive = Derive::nothing;
};

// Where to start, and on what grounds.
struct Root {
  enum class Basis : uint8_t {
    entry,        // a function starts here
    first_row,    // nothing visibly reaches this entry, so its first row is taken on trust
    speculation,  // it may be a function, or a part of one, or data
  };
  CodeAddress start;
  Basis basis = Basis::entry;
  bool insists = false;  // see Function::Plan
  size_t max_nodes = SIZE_MAX;
};

struct DerivedRange {
  Range range;
  DerivedRow row;
  bool thumb;
};

struct Examination {
  Root root;
  bool is_plausible = true;  // for a speculation: it behaves like a function
  bool returns = false;
  bool is_bounded = false;  // by an FDE
  llvm::SmallVector<Range, 2> reached{};
  std::vector<Range> data{};
  Range padding{};                   // after the last of `reached`
  std::vector<CodeAddress> calls{};  // but for those that this examiner has reported before
  std::vector<CodeAddress> tail_calls{};
  std::vector<Address> code_pointers{};
  std::vector<Address> doubted_targets{};
  size_t work = 0;                  // in instructions
  std::vector<Finding> findings{};  // those about no rule are about every claim
  std::vector<DerivedRange> derived{};
};

// Not for sharing between threads.
class Examiner {
 public:
  Examiner(const Image& image, const Brief& brief);

  Examination examine(Root root);

  StatedRows& rows() { return rows_; }
  Decoder& decoder() { return decoder_; }
  Callees& callees() { return function_.callees(); }

 private:
  void examine_from(const State& initial, Examination& result);
  Judge make_judge(Address root, size_t claim, bool is_pc_thunk, std::vector<Finding>* findings);
  std::vector<Finding> judge(Address root, bool was_screened);
  void summarise(Examination& result);
  bool adds_up() const;
  bool is_plausible();
  void derive(Examination& result, bool is_sound);

  const Image& image_;
  const Brief& brief_;
  const State entry_state_;
  Decoder decoder_;
  StatedRows rows_;
  std::vector<std::unique_ptr<StatedRows>>
      claimed_rows_;  // null where the claim is the image's own rows
  Function function_;
  llvm::DenseSet<Address> reported_calls_;
};

}  // namespace unspool
