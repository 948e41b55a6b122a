// Where code starts, and how it is entered.
//
// Functions are found in order of certainty: entries and symbols, what those call, entries that
// nothing reached, the gaps between entries, and last the holes within them. Then revisions.h
// weighs what they say of each other. Every loop here has a fixed number of rounds.
#include "emulator/discover/discovery.h"

#include <malloc.h>

#include "emulator/discover/blocks.h"
#include "emulator/discover/evidence.h"
#include "emulator/discover/gap_search.h"
#include "emulator/discover/revisions.h"
#include "emulator/discover/seeds.h"

namespace unspool {
namespace {

using Basis = Root::Basis;

constexpr unsigned kMaxGapRounds = 8;

template <class T, class Items>
void append(std::vector<T>& to, const Items& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// The mode of the last of `starts` that is not after `address`.
std::optional<Mode> mode_at(std::span<const CodeAddress> starts, Address address) {
  const auto next = std::ranges::upper_bound(starts, address, {}, &CodeAddress::address);
  return next == starts.begin() ? std::nullopt : std::optional(next[-1].mode);
}

class FunctionFinder {
 public:
  FunctionFinder(Image& image, const MakeAnalyser& make_analyser, Range scope, bool skips_entries)
      : image_(image),
        arch_(image.arch),
        scope_(scope),
        set_(image, make_analyser, [&image, scope, skips_entries](Address address) {
          return scope.contains(address) && !(skips_entries && image.extents.find(address));
        }) {}

  Discovery run() {
    // Every worker would soon wait for the relocations.
    parallel_for(2, [&](size_t task, unsigned) {
      if (task == 0) add_seeds();
      if (task == 1) image_.program.relocations();
    });
    analyse_entries();
    set_.analyse_pending();
    insist_on_doubted_jumps(image_, set_);
    analyse_unreached_entries();
    analyse_callbacks();
    search_gaps();
    set_.hints = std::vector<CodeAddress>();
    enter_through_other_links(set_);
    pass_addresses_to_callees(set_);
    forbid_skipped_callers(set_);
    if (scope_ != kEveryAddress) add_callees_beyond_scope();
    apply_summaries(image_, set_);
    drop_mistaken_entries(image_, set_);
    if (search_holes()) settle(image_, set_);
    return assemble();
  }

  Discovery run_in_gaps() {
    for (size_t i = 0; i < image_.extents.size(); ++i) set_.data.push_back(image_.extents[i].range);
    image_.join_ranges(set_.data);
    add_seeds();
    set_.analyse_pending();
    search_gaps();
    return assemble();
  }

 private:
  void add_seeds() {
    Seeds seeds = read_seeds(image_);
    append(set_.data, seeds.data);
    set_.hints = std::move(seeds.all_functions);
    std::erase_if(set_.hints, [&](CodeAddress hint) { return !scope_.contains(hint.address); });
    modes_ = std::move(seeds.modes);
    std::vector<Address> starts;
    for (const CodeAddress start : seeds.global_functions) {
      if (scope_.contains(start.address) && is_within_frame(start.address)) continue;
      set_.named.push_back(start.address);
      starts.push_back(start.address);
      set_.add_root(start);
    }
    for (const CodeAddress start : seeds.loader_calls) {
      set_.called.insert(start.address);
      starts.push_back(start.address);
      set_.add_root(start);
    }
    image_.add_function_starts(std::move(starts));
  }

  // Assembly may export a label in the middle of a function.
  bool is_within_frame(Address address) {
    const Region region = image_.region_at(address);
    if (!region.is_exact() || region.range.begin == address) return false;
    const RangedRow* stated = set_.analyser(0).rows().at(address);
    return stated != nullptr && !arch_.is_entry_row(stated->row);
  }

  std::pair<size_t, size_t> extents_in_scope() const {
    const size_t first = image_.extents.first_ending_after(scope_.begin);
    const size_t end =
        std::min(image_.extents.first_ending_after(scope_.end - 1) + 1, image_.extents.size());
    return {first, end - first};
  }

  // An entry does not say which instruction set its code is in.
  std::optional<Mode> known_mode(Address address) const {
    return arch_.has_one_mode() ? Mode::standard : mode_at(modes_, address);
  }

  void analyse_entries() {
    const auto [first, count] = extents_in_scope();
    // These two lists overlap, and one pass in order of address keeps the caches warm.
    const std::vector<Root> others = set_.take_pending();
    llvm::DenseMap<Address, Mode> modes;
    for (const Root& root : others) modes[root.start.address] = root.start.mode;
    set_.add_all(count, [&](FunctionAnalyser& analyser, size_t index) -> std::vector<Function> {
      const Extent extent = image_.extents[first + index];
      const Address begin = extent.range.begin;
      if (const auto known = modes.find(begin); known != modes.end())
        return only(analyser.analyse({{begin, known->second}}));
      const std::optional<Mode> mode = known_mode(begin);
      if (!mode || begin != extent.entry->range.begin) return {};
      analyser.rows().trim(begin);
      const RangedRow* stated = analyser.rows().at(image_.first_instruction(extent.range));
      if (stated == nullptr || stated->row.signal_frame || !arch_.is_entry_row(stated->row))
        return {};
      return only(analyser.analyse({{begin, *mode}}));
    });
    for (const Root& root : others) {
      const std::optional<Extent> extent = image_.extents.find(root.start.address);
      if (!extent || extent->range.begin != root.start.address) set_.add_root_anyway(root);
    }
  }

  // In the wrong instruction set, code soon strays from its entry or stops.
  std::vector<Function> analyse_in_best_mode(FunctionAnalyser& analyser, Address start,
                                             Basis basis) const {
    const Range home{start, image_.region_at(start).range.end};
    std::vector<Function> best;
    std::pair<uint64_t, Verdict> best_score;
    for (const Mode mode : arch_.modes()) {
      if (is_in_other_mode(image_.program, {start, mode})) continue;
      Function function = analyser.analyse({.start = {start, mode}, .basis = basis});
      const bool decodes =
          std::ranges::count(function.findings, Cause::undecodable, &Finding::cause) == 0;
      if (!decodes || !function.is_plausible) continue;
      std::vector<Range> covered(function.data.begin(), function.data.end());
      append(covered, function.reached);
      image_.join_ranges(covered);
      uint64_t bytes = home.size();
      for (const Range hole : image_.holes_in(home, covered)) bytes -= hole.size();
      const std::pair score(bytes, worst_verdict(function.findings));
      const bool is_credible =
          2 * bytes > home.size() || (function.returns && !function.is_contradicted);
      if (!is_credible || (!best.empty() && score <= best_score)) continue;
      best = only(std::move(function));
      best_score = score;
      if (score == std::pair(home.size(), Verdict::proved)) break;
    }
    return best;
  }

  void analyse_unreached_entries() {
    const std::vector<Range>& known = set_.known_ranges();
    const auto [first, count] = extents_in_scope();
    set_.add_all(count, [&](FunctionAnalyser& analyser, size_t index) -> std::vector<Function> {
      const Address begin = image_.first_instruction(image_.extents[first + index].range);
      if (holds(known, begin)) return {};
      // An exidx entry says nothing of the state at its start, but it does start a function.
      if (!image_.region_at(begin).is_exact())
        return known_mode(begin) ? std::vector<Function>()
                                 : analyse_in_best_mode(analyser, begin, Basis::speculation);
      analyser.rows().trim(begin);
      const RangedRow* stated = analyser.rows().at(begin);
      if (stated == nullptr) return {};
      const bool is_entry = arch_.is_entry_row(stated->row);
      if (stated->row.signal_frame && !is_entry) return {};
      const Basis basis = is_entry ? Basis::entry : Basis::first_row;
      if (const std::optional<Mode> mode = known_mode(begin))
        return only(analyser.analyse({{begin, *mode}, basis}));
      return analyse_in_best_mode(analyser, begin, basis);
    });
    set_.analyse_pending();
  }

  // What compiled code takes the address of is most likely a function. To know those first keeps
  // the guesses of their neighbours out of them.
  void analyse_callbacks() {
    std::vector<CodeAddress> starts;
    for (const CodeAddress hint : set_.hints) {
      const Address address = hint.address;
      if (set_.pointed_to.contains(address) && !set_.rooted.contains(address) &&
          scope_.contains(address))
        starts.push_back(hint);
    }
    std::ranges::sort(starts);
    starts.erase(std::ranges::unique(starts).begin(), starts.end());
    set_.add_all(starts.size(), [&](FunctionAnalyser& analyser, size_t index) {
      Function function =
          analyser.analyse({starts[index], Basis::speculation, kLargestSpeculation});
      return function.looks_like_code ? only(std::move(function)) : std::vector<Function>();
    });
    set_.analyse_pending();
    reanalyse_overruns();
  }

  std::vector<CodeAddress> sorted_starts() const {
    std::vector<CodeAddress> starts;
    for (const Function& each : set_.functions) starts.push_back(each.root.start);
    std::ranges::sort(starts);
    return starts;
  }

  std::vector<Range> unknown_code() {
    std::vector<Range> holes;
    for (const Segment& code : image_.program.code())
      append(holes, image_.holes_in(code.range.clipped_to(scope_), set_.known_ranges()));
    return holes;
  }

  void search_gaps() {
    llvm::DenseSet<std::pair<Address, Address>> searched;
    Failures failures;
    for (unsigned round = 0; round < kMaxGapRounds; ++round) {
      std::vector<Range> gaps = cut_for_threads(image_, unknown_code());
      std::erase_if(gaps, [&](Range gap) { return !searched.insert({gap.begin, gap.end}).second; });
      std::ranges::sort(set_.hints);
      set_.hints.erase(std::ranges::unique(set_.hints).begin(), set_.hints.end());
      const Surroundings around{set_.known_ranges(),
                                set_.rooted,
                                set_.hints,
                                modes_,
                                spare_work_for(image_, gaps.size()),
                                failures};
      std::vector<Failures> new_failures(gaps.size());
      const std::vector<CodeAddress> starts =
          arch_.has_one_mode() ? std::vector<CodeAddress>() : sorted_starts();
      const size_t before = set_.functions.size();
      set_.add_all(
          gaps.size(),
          [&](FunctionAnalyser& analyser, size_t index) {
            const Mode likeliest =
                mode_at(starts, gaps[index].begin).value_or(arch_.modes().front());
            return search_gap(image_, analyser, gaps[index], likeliest, around,
                              new_failures[index]);
          },
          1);
      for (const Failures& of_gap : new_failures) {
        for (const auto& [cell, count] : of_gap) failures[cell] += count;
      }
      const bool found = set_.functions.size() > before;
      set_.analyse_pending();
      if (!reanalyse_overruns() && !found) return;
    }
  }

  // A function without bounds may have run on into one that was found only later.
  bool reanalyse_overruns() {
    std::vector<Address> starts;
    for (const Function& each : set_.functions) {
      const Address start = each.root.start.address;
      const bool is_sure =
          set_.called.contains(start) || (set_.pointed_to.contains(start) && each.is_entry_known);
      if (!each.is_bounded && !image_.is_function_start(start) && is_sure) starts.push_back(start);
    }
    if (starts.empty()) return false;
    std::ranges::sort(starts);
    image_.add_function_starts(starts);
    return set_.analyse_again([&](const Function& each) {
      const auto holds_another_start = [&](Range range) {
        auto next = std::ranges::lower_bound(starts, range.begin);
        if (next != starts.end() && *next == each.root.start.address) ++next;
        return next != starts.end() && *next < range.end;
      };
      return !each.is_bounded && std::ranges::any_of(each.reached, holds_another_start);
    });
  }

  // What seems wrong, or is derived, within a scope may rest on a callee outside it.
  void add_callees_beyond_scope() {
    for (const Function& each : set_.functions) {
      if (worst_verdict(each.findings) >= Verdict::note && each.derived.empty()) continue;
      for (const Address callee : each.callees) {
        const std::optional<Mode> mode = known_mode(callee);
        if (set_.rooted.contains(callee)) continue;
        beyond_scope_.insert(callee);
        set_.add_root_anyway({{callee, mode.value_or(each.root.start.mode)}});
      }
    }
    set_.analyse_pending();
  }

  // Returns whether it found any blocks.
  bool search_holes() {
    std::vector<Range> holes;
    for (const Range range : unknown_code()) {
      const Region region = image_.region_at(range.begin);
      if (region.is_exact()) holes.push_back(range.clipped_to(region.range));
    }
    if (holes.empty()) return false;
    const std::vector<CodeAddress> starts = sorted_starts();
    const std::vector<Range>& known = set_.known_ranges();
    const size_t before = set_.functions.size();
    set_.add_all(holes.size(), [&](FunctionAnalyser& analyser, size_t index) {
      const Mode mode = mode_at(starts, holes[index].begin).value_or(Mode::standard);
      return search_hole(image_, analyser, holes[index], mode, known);
    });
    set_.analyse_pending();
    return set_.functions.size() > before;
  }

  Discovery assemble() {
    set_.remove_if(
        [&](const Function& each) { return beyond_scope_.contains(each.root.start.address); });
    weigh_findings(image_, set_, scope_ == kEveryAddress);
    Discovery result;
    result.data = set_.data;
    for (Function& each : set_.functions) {
      const Address start = each.root.start.address;

      append(result.code, each.reached);
      append(result.data, each.data);
      if (!each.padding.empty()) result.code.push_back(each.padding);
      for (const Range range : each.reached) result.ends.push_back(range.end);
      append(result.findings, each.findings);
      const bool only_jumped_to = each.root.basis == Basis::entry &&
                                  set_.tail_called.contains(start) &&
                                  !set_.called.contains(start) && !set_.is_named(start);
      if (!each.is_bounded && !only_jumped_to) result.starts.push_back(start);
      if (set_.is_entry_point(start)) {
        for (const Range range : each.reached)
          result.outermost.push_back(range.clipped_to(image_.region_at(start).range));
      }
    }
    result.functions = std::move(set_.functions);
    image_.join_ranges(result.code);
    for (const Function& each : set_.failures) {
      if (!holds(result.code, each.root.start.address)) append(result.disputed, each.reached);
    }
    image_.join_ranges(result.data);
    std::ranges::sort(result.starts);
    std::ranges::stable_sort(result.ends);
    return result;
  }

  Image& image_;
  const Arch& arch_;
  Range scope_;
  FunctionSet set_;
  llvm::DenseSet<Address> beyond_scope_;  // analysed only for their summaries
  std::vector<CodeAddress> modes_;        // from mapping symbols
};

}  // namespace

// Other threads allocated most of that memory, so only the system can give it to this one.
void Discovery::free_functions() {
  constexpr size_t kWorthReturning = 200'000;
  const size_t count = std::exchange(functions, {}).size();
  if (count >= kWorthReturning) malloc_trim(0);
}

Discovery discover(Image& image, const MakeAnalyser& make_analyser, Range scope) {
  return FunctionFinder(image, make_analyser, scope, false).run();
}

Discovery discover_in_gaps(Image& image, const MakeAnalyser& make_analyser) {
  return FunctionFinder(image, make_analyser, kEveryAddress, true).run_in_gaps();
}

}  // namespace unspool
