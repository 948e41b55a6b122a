// Functions are found in order of certainty: entries and symbols, what those call, entries that
// nothing reached, and last the gaps. Each stage runs in parallel on what the one before left, so
// the result does not depend on the number of threads.
#include "emulator/discover/discovery.h"

#include <llvm/ADT/STLExtras.h>

#include "emulator/discover/gap_search.h"

namespace unspool {
namespace {

using Basis = Root::Basis;

constexpr size_t kRootsPerTask = 32;
constexpr unsigned kMaxGapRounds = 8;

template <class T, class Items>
void append(std::vector<T>& to, const Items& more) {
  to.insert(to.end(), more.begin(), more.end());
}

class FunctionFinder {
 public:
  FunctionFinder(Image& image, const MakeAnalyser& make_analyser, Range scope)
      : image_(image), arch_(image.arch), make_analyser_(make_analyser), scope_(scope) {}

  Discovery run() {
    // Every worker would soon wait for the relocations.
    parallel_for(2, [&](size_t task, unsigned) {
      if (task == 0) add_symbols();
      if (task == 1) image_.program.relocations();
    });
    analyse_entries();
    analyse_pending();
    insist_on_doubted_jumps();
    analyse_unreached_entries();
    return finish_with_gaps();
  }

  Discovery run_in_gaps() {
    skips_entries_ = true;
    for (size_t i = 0; i < image_.extents.size(); ++i) data_.push_back(image_.extents[i].range);
    image_.join_ranges(data_);
    add_symbols();
    analyse_pending();
    return finish_with_gaps();
  }

 private:
  Discovery finish_with_gaps() {
    for (unsigned round = 0; round < kMaxGapRounds; ++round) {
      const bool found = search_gaps();
      if (!reanalyse_overruns() && !found) break;
    }
    return assemble();
  }

  void add_root(CodeAddress start) {
    if (skips_entries_ && image_.extents.find(start.address)) return;
    if (scope_.contains(start.address) && image_.is_code(start.address) &&
        rooted_.insert(start.address).second) {
      pending_.push_back({start});
    }
  }

  void add_called(CodeAddress start) {
    if (image_.is_code(start.address) && called_.insert(start.address).second) add_root(start);
  }

  // A local symbol may name a cold part, so only a global one is known to be entered as a function.
  void add_symbols() {
    std::vector<Address> starts;
    for (const Symbol& symbol : image_.program.symbols()) {
      if (!image_.is_code(symbol.range.begin)) continue;
      const CodeAddress start = symbol.start();
      if (symbol.kind == Symbol::Kind::object) data_.push_back(symbol.range);
      if (symbol.kind == Symbol::Kind::mapping) add_mapping(symbol);
      if (symbol.kind != Symbol::Kind::function) continue;
      hints_.push_back(start);
      if (symbol.global && !(scope_.contains(start.address) && is_within_frame(start.address))) {
        starts.push_back(start.address);
        add_called(start);
      }
    }
    std::vector<Address> pointers = image_.program.initialisers();
    if (const auto entry = image_.program.entry_point()) pointers.insert(pointers.begin(), *entry);
    for (const Address pointer : pointers) {
      starts.push_back(arch_.code_address(pointer).address);
      add_root(arch_.code_address(pointer));
    }
    image_.add_function_starts(std::move(starts));
  }

  // Assembly may export a label in the middle of a function.
  bool is_within_frame(Address address) {
    const Region region = image_.region_at(address);
    if (!region.is_exact() || region.range.begin == address) return false;
    const RangedRow* stated = analyser(0).rows().at(address);
    return stated != nullptr && !arch_.is_entry_row(stated->row);
  }

  void add_mapping(const Symbol& symbol) {
    const Address address = symbol.range.begin;
    if (open_data_)
      data_.push_back(
          {*open_data_,
           std::min(address, *open_data_ + image_.program.code_at(*open_data_).size())});
    open_data_.reset();
    if (symbol.starts_data) open_data_ = address;
    if (!arch_.has_one_mode() && !open_data_) modes_.push_back(symbol.start());
  }

  FunctionAnalyser& analyser(unsigned worker) {
    if (!analysers_[worker]) analysers_[worker] = make_analyser_();
    return *analysers_[worker];
  }

  // `make` analyses item `index`, or returns nothing.
  void run_stage(size_t count,
                 FunctionRef<std::optional<Function>(FunctionAnalyser&, size_t index)> make) {
    std::vector<std::vector<Function>> results((count + kRootsPerTask - 1) / kRootsPerTask);
    parallel_for(results.size(), [&](size_t task, unsigned worker) {
      for (size_t index = task * kRootsPerTask; index < std::min(count, (task + 1) * kRootsPerTask);
           ++index) {
        if (auto result = make(analyser(worker), index))
          results[task].push_back(std::move(*result));
      }
    });
    for (auto& task : results) {
      for (Function& result : task) rooted_.insert(result.root.start.address);
    }
    for (auto& task : results) {
      for (Function& result : std::exchange(task, {})) accept(std::move(result));
    }
  }

  bool is_entry_point(Address address) const {
    const std::optional<Address> entry = image_.program.entry_point();
    return entry && arch_.code_address(*entry).address == address;
  }

  void accept(Function result) {
    // The entry point's last call does not return, so code that lies beyond it is not its own.
    if (result.is_bounded && is_entry_point(result.root.start.address)) {
      const Range own = image_.region_at(result.root.start.address).range;
      const auto is_beyond = [&](Range range) { return range.clipped_to(own).empty(); };
      llvm::erase_if(result.reached, is_beyond);
      std::erase_if(result.derived,
                    [&](const DerivedRange& each) { return is_beyond(each.range); });
    }
    rooted_.insert(result.root.start.address);
    for (const CodeAddress callee : std::exchange(result.calls, {})) add_called(callee);
    for (const CodeAddress callee : std::exchange(result.tail_calls, {})) {
      tail_called_.insert(callee.address);
      add_root(callee);
    }
    for (const Address pointer : std::exchange(result.code_pointers, {})) {
      if (!rooted_.contains(image_.arch.code_address(pointer).address))
        hints_.push_back(image_.arch.code_address(pointer));
    }
    functions_.push_back(std::move(result));
  }

  void analyse_pending() {
    while (!pending_.empty()) {
      std::vector<Root> roots = std::exchange(pending_, {});
      std::ranges::sort(roots, {}, &Root::start);
      run_stage(roots.size(), [&](FunctionAnalyser& analyser, size_t index) {
        return analyser.analyse(roots[index]);
      });
    }
  }

  std::pair<size_t, size_t> extents_in_scope() const {
    const size_t first = image_.extents.first_ending_after(scope_.begin);
    return {first,
            std::min(image_.extents.first_ending_after(scope_.end - 1) + 1, image_.extents.size()) -
                first};
  }

  // An entry does not say which instruction set its code is in.
  std::optional<Mode> known_mode(Address address) const {
    if (arch_.has_one_mode()) return Mode::standard;
    const auto next = std::ranges::upper_bound(modes_, address, {}, &CodeAddress::address);
    return next == modes_.begin() ? std::nullopt : std::optional(next[-1].mode);
  }

  void analyse_entries() {
    const auto [first, count] = extents_in_scope();
    // These two lists overlap, and one pass in order of address keeps the caches warm.
    std::vector<Root> others = std::exchange(pending_, {});
    llvm::DenseMap<Address, Mode> modes;
    for (const Root& root : others) modes[root.start.address] = root.start.mode;
    run_stage(count, [&](FunctionAnalyser& analyser, size_t index) -> std::optional<Function> {
      const Extent extent = image_.extents[first + index];
      const Address begin = extent.range.begin;
      if (const auto known = modes.find(begin); known != modes.end())
        return analyser.analyse({{begin, known->second}});
      const std::optional<Mode> mode = known_mode(begin);
      if (!mode || begin != extent.entry->range.begin) return std::nullopt;
      analyser.rows().trim(begin);
      const RangedRow* stated = analyser.rows().at(image_.first_instruction(extent.range));
      if (stated == nullptr || stated->row.signal_frame || !arch_.is_entry_row(stated->row))
        return std::nullopt;
      return analyser.analyse({{begin, *mode}});
    });
    for (const Root& root : others) {
      const std::optional<Extent> extent = image_.extents.find(root.start.address);
      if (!extent || extent->range.begin != root.start.address) pending_.push_back(root);
    }
  }

  // Code, data and padding.
  const std::vector<Range>& known_ranges() {
    if (known_count_ == 0) known_ = data_;
    const size_t before = known_count_ == 0 ? 0 : known_.size();
    for (; known_count_ < functions_.size(); ++known_count_) {
      const Function& each = functions_[known_count_];
      append(known_, each.reached);
      append(known_, each.data);
      if (!each.padding.empty()) known_.push_back(each.padding);
    }
    if (known_.size() > before) image_.join_ranges(known_);
    return known_;
  }

  // Whether a result is free of signs that the wrong instruction set was tried.
  static bool is_clean(const Function& result) {
    return result.is_plausible && std::ranges::none_of(result.findings, [](const Finding& finding) {
             return finding.cause == Cause::undecodable || finding.cause == Cause::wrong_value;
           });
  }

  void analyse_unreached_entries() {
    const std::vector<Range>& known = known_ranges();
    const auto [first, count] = extents_in_scope();
    run_stage(count, [&](FunctionAnalyser& analyser, size_t index) -> std::optional<Function> {
      const Address begin = image_.first_instruction(image_.extents[first + index].range);
      if (holds(known, begin) || !image_.region_at(begin).is_exact()) return std::nullopt;
      analyser.rows().trim(begin);
      const RangedRow* stated = analyser.rows().at(begin);
      if (stated == nullptr || (stated->row.signal_frame && !arch_.is_entry_row(stated->row)))
        return std::nullopt;
      const Basis basis = arch_.is_entry_row(stated->row) ? Basis::entry : Basis::first_row;
      if (const std::optional<Mode> mode = known_mode(begin))
        return analyser.analyse({{begin, *mode}, basis});

      std::optional<Function> plausible;
      for (const Mode mode : arch_.modes()) {
        Function result =
            analyser.analyse({{begin, mode}, basis == Basis::entry ? Basis::speculation : basis});
        if (is_clean(result)) return result;
        if (result.is_plausible && basis == Basis::entry && !plausible)
          plausible = std::move(result);
      }
      return plausible;
    });
    analyse_pending();
  }

  bool search_gaps() {
    const std::vector<Range>& known = known_ranges();
    std::vector<Range> holes;
    for (const Segment& code : image_.program.code()) {
      for (const Range hole : image_.holes_in(code.range.clipped_to(scope_), known)) {
        if (searched_.insert({hole.begin, hole.end}).second) holes.push_back(hole);
      }
    }
    std::ranges::sort(hints_);
    hints_.erase(std::ranges::unique(hints_).begin(), hints_.end());

    std::vector<std::vector<Function>> found(holes.size());
    parallel_for(holes.size(), [&](size_t index, unsigned worker) {
      found[index] =
          search_gap(image_, analyser(worker), holes[index], {known, rooted_, hints_, modes_});
    });

    bool any = false;
    for (auto& results : found) {
      for (Function& result : results) {
        any = true;
        accept(std::move(result));
      }
    }
    analyse_pending();
    return any;
  }

  // A function without bounds may have run on into one that was found only later.
  bool reanalyse_overruns() {
    std::vector<Address> starts;
    for (const Function& each : functions_) {
      const Address start = each.root.start.address;
      if (!each.is_bounded && !image_.is_function_start(start) && called_.contains(start))
        starts.push_back(start);
    }
    if (starts.empty()) return false;
    std::ranges::sort(starts);
    image_.add_function_starts(starts);
    for (auto& analyser : analysers_) analyser.reset();  // what they know of callees is out of date

    std::vector<Root> again;
    std::erase_if(functions_, [&](const Function& each) {
      const auto holds_another_start = [&](Range range) {
        auto next = std::ranges::lower_bound(starts, range.begin);
        if (next != starts.end() && *next == each.root.start.address) ++next;
        return next != starts.end() && *next < range.end;
      };
      const bool overran =
          !each.is_bounded && std::ranges::any_of(each.reached, holds_another_start);
      if (overran) again.push_back(each.root);
      return overran;
    });
    if (!again.empty()) known_count_ = 0;
    run_stage(again.size(), [&](FunctionAnalyser& analyser, size_t index) {
      Root root = again[index];
      if (root.basis == Basis::speculation && called_.contains(root.start.address))
        root.basis = Basis::entry;
      Function result = analyser.analyse(root);
      return result.is_plausible ? std::optional(std::move(result)) : std::nullopt;
    });
    analyse_pending();
    return !again.empty();
  }

  // A doubted jump is real, and the rows at its target wrong, unless that is some other function's.
  void insist_on_doubted_jumps() {
    llvm::DenseSet<Address> orphans;
    for (const Function& each : functions_)
      orphans.insert(each.doubted_targets.begin(), each.doubted_targets.end());
    if (orphans.empty()) return;
    std::vector<Address> sorted(orphans.begin(), orphans.end());
    std::ranges::sort(sorted);
    for (const Function& each : functions_) {
      for (const Range range : each.reached) {
        for (auto target = std::ranges::lower_bound(sorted, range.begin);
             target != sorted.end() && *target < range.end; ++target) {
          const bool is_function =
              each.returns || called_.contains(*target) || tail_called_.contains(*target);
          if (each.root.start.address != *target || is_function) orphans.erase(*target);
        }
      }
    }
    std::erase_if(functions_, [&](const Function& each) {
      const bool insists = std::ranges::any_of(
          each.doubted_targets, [&](Address target) { return orphans.contains(target); });
      if (insists) pending_.push_back({each.root.start, each.root.basis, true});
      return insists || orphans.contains(each.root.start.address);
    });
    known_count_ = 0;
    analyse_pending();
  }

  Discovery assemble() {
    Discovery result;
    result.data = data_;
    for (Function& each : functions_) {
      const Address start = each.root.start.address;

      append(result.code, each.reached);
      append(result.data, each.data);
      if (!each.padding.empty()) result.code.push_back(each.padding);
      for (const Range range : each.reached) result.ends.push_back(range.end);
      append(result.findings, each.findings);
      const bool only_jumped_to = each.root.basis == Basis::entry && tail_called_.contains(start) &&
                                  !called_.contains(start);
      if (!each.is_bounded && !only_jumped_to) result.starts.push_back(start);
      if (is_entry_point(start)) {
        for (const Range range : each.reached)
          result.outermost.push_back(range.clipped_to(image_.region_at(start).range));
      }
      std::ranges::move(each.derived, std::back_inserter(result.derived));
    }
    image_.join_ranges(result.code);
    image_.join_ranges(result.data);
    std::ranges::sort(result.starts);
    std::ranges::stable_sort(result.ends);
    return result;
  }

  Image& image_;
  const Arch& arch_;
  const MakeAnalyser& make_analyser_;
  Range scope_;
  bool skips_entries_ = false;
  std::vector<std::unique_ptr<FunctionAnalyser>> analysers_{thread_count()};

  llvm::DenseSet<Address> rooted_;
  llvm::DenseSet<Address> called_;
  llvm::DenseSet<Address> tail_called_;
  llvm::DenseSet<std::pair<Address, Address>> searched_;
  std::vector<Root> pending_;
  std::deque<Function> functions_;
  std::vector<Range> known_;
  size_t known_count_ = 0;          // how many of `functions_` are in it
  std::vector<CodeAddress> hints_;  // where functions may start
  std::vector<CodeAddress> modes_;  // from mapping symbols
  std::vector<Range> data_;
  std::optional<Address> open_data_;
};

}  // namespace

Discovery discover(Image& image, const MakeAnalyser& make_analyser, Range scope) {
  return FunctionFinder(image, make_analyser, scope).run();
}

Discovery discover_in_gaps(Image& image, const MakeAnalyser& make_analyser) {
  return FunctionFinder(image, make_analyser, kEveryAddress).run_in_gaps();
}

}  // namespace unspool
