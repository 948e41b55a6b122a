#pragma once

#include "emulator/discover/function.h"

namespace unspool {

// The functions found so far, what they say of each other, and the roots that await analysis.
class FunctionSet {
 public:
  // Only roots that `is_wanted` are analysed.
  FunctionSet(const Image& image, const MakeAnalyser& make_analyser,
              std::function<bool(Address)> is_wanted);

  void add_root(CodeAddress start);
  void add_root_anyway(Root root);  // even if it is not wanted, or has been analysed
  std::vector<Root> take_pending() { return std::exchange(pending_, {}); }
  void analyse_pending();

  // Runs `make` on each index below `count` in parallel, and adds the results in that order.
  void add_all(size_t count,
               FunctionRef<std::vector<Function>(FunctionAnalyser&, size_t index)> make,
               size_t per_task = 32);
  void remove_if(FunctionRef<bool(const Function&)> is_unwanted);

  // Analyses those afresh that are out of date, as the image's starts or summaries have changed.
  bool analyse_again(FunctionRef<bool(const Function&)> is_stale);

  // Code, data and padding.
  const std::vector<Range>& known_ranges();

  FunctionAnalyser& analyser(unsigned worker);
  bool is_entry_point(Address address) const;
  bool is_named(Address address) const { return std::ranges::binary_search(named, address); }
  bool is_entered(Address address) const {
    return called.contains(address) || tail_called.contains(address);
  }

  bool is_called_through(Address address, Register link) const {
    return linked_.contains({address, link});
  }

  Functions functions;
  std::vector<Function> failures;  // results of add_all() that are not plausible
  std::vector<Range> data;         // that symbols show
  std::vector<Address> named;      // by global symbols; sorted
  std::vector<CodeAddress> hints;  // where functions may start
  llvm::DenseSet<Address> rooted;
  llvm::DenseSet<Address> called;  // in the usual way
  llvm::DenseSet<Address> tail_called;
  llvm::DenseSet<Address> pointed_to;          // by functions that have FDEs
  llvm::DenseSet<Address> called_and_resumed;  // by some call that no return follows

 private:
  void accept(std::unique_ptr<Function> analysed);
  void add_call(const Call& call);

  const Image& image_;
  const MakeAnalyser& make_analyser_;
  std::function<bool(Address)> is_wanted_;
  std::vector<std::unique_ptr<FunctionAnalyser>> analysers_{thread_count()};
  std::vector<llvm::DenseSet<Address>> reported_calls_{thread_count()};  // by each worker
  std::vector<Root> pending_;
  llvm::DenseSet<std::pair<Address, Register>> linked_;
  std::vector<Range> known_;
  size_t known_count_ = 0;  // how many of `functions` are in it
};

}  // namespace unspool
