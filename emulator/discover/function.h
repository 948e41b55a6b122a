// What discovery asks of an analysis, and what it gets back.
#pragma once

#include "emulator/flow/fixed_point.h"

namespace unspool {

// Where to start, and on what grounds.
struct Root {
  enum class Basis : uint8_t {
    entry,        // a function starts here
    first_row,    // nothing visibly reaches this entry, so its first row is taken on trust
    speculation,  // it may be a function, or a part of one, or data
  };
  CodeAddress start;
  Basis basis = Basis::entry;
  bool insists = false;  // see FixedPoint::Plan
  size_t max_nodes = SIZE_MAX;
};

struct DerivedRange {
  Range range;
  DerivedRow row;
  Mode mode;
};

// All that is kept of a function once its states are gone.
struct Function {
  Root root;
  bool is_plausible = true;  // for a speculation: it behaves like a function
  bool returns = false;
  bool is_bounded = false;  // by an FDE
  llvm::SmallVector<Range, 2> reached{};
  std::vector<Range> data{};
  Range padding{};                   // after the last of `reached`
  std::vector<CodeAddress> calls{};  // but for those that this analyser has reported before
  std::vector<CodeAddress> tail_calls{};
  std::vector<Address> code_pointers{};

  // The starts of other entries that it jumps to in a state that their rows deny. Either the rows
  // are wrong, or the jump is to an empty cold part, and cannot happen.
  std::vector<Address> doubted_targets{};
  size_t work = 0;  // in instructions

  // What the later stages found. It stands or falls with the function.
  std::vector<Finding> findings{};  // those about no rule are about every table
  std::vector<DerivedRange> derived{};
};

// Analyses one function at a time. Not for sharing between threads.
class FunctionAnalyser {
 public:
  explicit FunctionAnalyser(const Image& image);
  virtual ~FunctionAnalyser() = default;

  virtual Function analyse(Root root) = 0;

  StatedRows& rows() { return rows_; }
  Decoder& decoder() { return decoder_; }
  Callees& callees() { return fixed_point_.work().callees; }

 protected:
  // Fills in what discovery needs, from the fixed point.
  void describe(Function& function);

  // Data, or the middle of a function, seldom returns with everything in its place.
  bool is_plausible();

  const Image& image_;
  Decoder decoder_;
  StatedRows rows_;
  FixedPoint fixed_point_;

 private:
  void add_calls(Function& function);

  llvm::DenseSet<Address> reported_calls_;
};

// Discovery makes one for each thread.
using MakeAnalyser = std::function<std::unique_ptr<FunctionAnalyser>()>;

}  // namespace unspool
