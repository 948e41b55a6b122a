// Analyses run in parallel, but their results are taken in a fixed order, so nothing depends on the
// number of threads.
#include "emulator/discover/function_set.h"

#include <llvm/ADT/STLExtras.h>

namespace unspool {

namespace {

using Basis = Root::Basis;

// A large program has millions of calls, to far fewer callees.
void drop_reported(List<Call>& calls, llvm::DenseSet<Address>& reported) {
  llvm::erase_if(calls, [&](const Call& call) {
    const bool is_usual = call.link == kNoRegister && !call.precedes_return;
    return is_usual && !reported.insert(call.callee.address).second;
  });
  // Unlike the list, a copy has no room to spare.
  List<Call>(calls).swap(calls);
}

}  // namespace

FunctionSet::FunctionSet(const Image& image, const MakeAnalyser& make_analyser,
                         std::function<bool(Address)> is_wanted)
    : image_(image), make_analyser_(make_analyser), is_wanted_(std::move(is_wanted)) {}

FunctionAnalyser& FunctionSet::analyser(unsigned worker) {
  if (!analysers_[worker]) analysers_[worker] = make_analyser_();
  return *analysers_[worker];
}

bool FunctionSet::is_entry_point(Address address) const {
  const std::optional<Address> entry = image_.program.entry_point();
  return entry && image_.arch.code_address(*entry).address == address;
}

void FunctionSet::add_root(CodeAddress start) {
  if (image_.is_code(start.address) && is_wanted_(start.address) &&
      rooted.insert(start.address).second)
    pending_.push_back({start});
}

void FunctionSet::add_root_anyway(Root root) {
  rooted.insert(root.start.address);
  pending_.push_back(std::move(root));
}

void FunctionSet::add_call(const Call& call) {
  const Address address = call.callee.address;
  if (!image_.is_code(address)) return;
  if (call.link != kNoRegister) {
    if (is_wanted_(address) && linked_.insert({address, call.link}).second)
      add_root_anyway({.start = call.callee, .link = call.link});
    return;
  }
  if (!call.precedes_return) called_and_resumed.insert(address);
  if (called.insert(address).second) add_root(call.callee);
}

void FunctionSet::accept(std::unique_ptr<Function> analysed) {
  Function& function = *analysed;
  if (!function.is_plausible) {
    failures.push_back({.root = function.root, .reached = std::move(function.reached)});
    return;
  }
  // The entry point's last call does not return, so code that lies beyond it is not its own.
  if (function.is_bounded && is_entry_point(function.root.start.address)) {
    const Range own = image_.region_at(function.root.start.address).range;
    const auto is_beyond = [&](Range range) { return range.clipped_to(own).empty(); };
    llvm::erase_if(function.reached, is_beyond);
    function.derived.erase_if([&](const DerivedRange& each) { return is_beyond(each.range); });
  }
  for (const Call& call : std::exchange(function.new_calls, {})) add_call(call);
  for (const CodeAddress callee : function.tail_calls) {
    tail_called.insert(callee.address);
    add_root(callee);
  }
  for (const Address pointer : std::exchange(function.code_pointers, {})) {
    const CodeAddress target = image_.arch.code_address(pointer);
    if (function.is_bounded && !image_.extents.find(target.address))
      pointed_to.insert(target.address);
    if (!rooted.contains(target.address)) hints.push_back(target);
  }

  function.root.known = {};
  functions.push_back(std::move(analysed));
}

void FunctionSet::add_all(size_t count,
                          FunctionRef<std::vector<Function>(FunctionAnalyser&, size_t index)> make,
                          size_t per_task) {
  std::vector<std::vector<std::unique_ptr<Function>>> results((count + per_task - 1) / per_task);
  parallel_for(results.size(), [&](size_t task, unsigned worker) {
    for (size_t index = task * per_task; index < std::min(count, (task + 1) * per_task); ++index) {
      for (Function& function : make(analyser(worker), index)) {
        if (function.is_plausible) drop_reported(function.new_calls, reported_calls_[worker]);
        results[task].push_back(std::make_unique<Function>(std::move(function)));
      }
    }
  });
  for (const auto& task : results) {
    for (const auto& function : task) {
      if (function->is_plausible) rooted.insert(function->root.start.address);
    }
  }
  for (auto& task : results) {
    for (auto& function : task) accept(std::move(function));
  }
}

void FunctionSet::analyse_pending() {
  while (!pending_.empty()) {
    std::vector<Root> roots = take_pending();
    std::ranges::sort(roots, {}, [](const Root& root) { return std::pair(root.start, root.link); });
    add_all(roots.size(), [&](FunctionAnalyser& analyser, size_t index) {
      return only(analyser.analyse(roots[index]));
    });
  }
}

void FunctionSet::remove_if(FunctionRef<bool(const Function&)> is_unwanted) {
  if (functions.erase_if(is_unwanted) > 0) known_count_ = 0;
}

bool FunctionSet::analyse_again(FunctionRef<bool(const Function&)> is_stale) {
  for (auto& analyser : analysers_) analyser.reset();  // they remember callees
  std::vector<std::pair<Root, bool>> stale;
  remove_if([&](const Function& function) {
    if (!is_stale(function)) return false;
    Root root = function.root;
    if (root.basis == Basis::speculation && called.contains(root.start.address))
      root.basis = Basis::entry;
    stale.emplace_back(root, function.destroys_registers);
    return true;
  });
  add_all(stale.size(), [&](FunctionAnalyser& analyser, size_t index) {
    Function function = analyser.analyse(stale[index].first);
    // What its callees' summaries now add is not its own doing.
    if (!image_.summaries.empty()) function.destroys_registers = stale[index].second;
    return function.is_plausible ? only(std::move(function)) : std::vector<Function>();
  });
  analyse_pending();
  return !stale.empty();
}

const std::vector<Range>& FunctionSet::known_ranges() {
  if (known_count_ == 0) known_ = data;
  const size_t before = known_count_ == 0 ? 0 : known_.size();
  for (; known_count_ < functions.size(); ++known_count_) {
    const Function& each = functions[known_count_];
    known_.insert(known_.end(), each.reached.begin(), each.reached.end());
    known_.insert(known_.end(), each.data.begin(), each.data.end());
    if (!each.padding.empty()) known_.push_back(each.padding);
  }
  if (known_.size() > before) image_.join_ranges(known_);
  return known_;
}

}  // namespace unspool
