// Functions are found in order of certainty: entries and symbols, what those call, entries that
// nothing reached, and last the gaps. Each stage runs in parallel on what the one before left, so
// the result does not depend on the number of threads.
#include "emulator/discover/survey.h"

#include <elf.h>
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

class Surveyor {
 public:
  Surveyor(Image& image, const Brief& brief, Range scope)
      : image_(image), arch_(image.arch), brief_(brief), scope_(scope) {}

  Survey run() {
    // Every worker would soon wait for the relocations.
    parallel_for(2, [&](size_t task, unsigned) {
      if (task == 0) add_symbols();
      if (task == 1) image_.elf.relocations();
    });
    examine_entries();
    examine_pending();
    insist_on_doubted_jumps();
    examine_unreached_entries();
    return finish_with_gaps();
  }

  Survey run_in_gaps() {
    skips_entries_ = true;
    for (size_t i = 0; i < image_.extents.size(); ++i) data_.push_back(image_.extents[i].range);
    join_ranges(image_, data_);
    add_symbols();
    examine_pending();
    return finish_with_gaps();
  }

 private:
  Survey finish_with_gaps() {
    for (unsigned round = 0; round < kMaxGapRounds; ++round) {
      const bool found = search_gaps();
      if (!reexamine_overruns() && !found) break;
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
    for (const Symbol& symbol : image_.binary.symbols()) {
      if (!image_.is_code(symbol.range.begin)) continue;
      const CodeAddress start{symbol.range.begin, symbol.thumb};
      if (symbol.kind == Symbol::Kind::object) data_.push_back(symbol.range);
      if (symbol.kind == Symbol::Kind::mapping) add_mapping(symbol);
      if (symbol.kind != Symbol::Kind::function) continue;
      hints_.push_back(start);
      if (symbol.global && !(scope_.contains(start.address) && is_within_frame(start.address))) {
        starts.push_back(start.address);
        add_called(start);
      }
    }
    for (const Address pointer : {image_.elf.entry(), image_.elf.dynamic_value(DT_INIT).value_or(0),
                                  image_.elf.dynamic_value(DT_FINI).value_or(0)}) {
      if (pointer == 0 || (pointer == image_.elf.entry() && !image_.elf.is_program())) continue;
      starts.push_back(image_.code_address(pointer).address);
      add_root(image_.code_address(pointer));
    }
    image_.add_function_starts(std::move(starts));
  }

  // Assembly may export a label in the middle of a function.
  bool is_within_frame(Address address) {
    const Region region = image_.region_at(address);
    if (!region.is_exact() || region.range.begin == address) return false;
    const RangedRow* stated = examiner(0).rows().at(address);
    return stated != nullptr && !is_entry_row(arch_, stated->row);
  }

  // "$d" starts data; "$a", "$t" and "$x" start code.
  void add_mapping(const Symbol& symbol) {
    const Address address = symbol.range.begin;
    if (open_data_)
      data_.push_back(
          {*open_data_, std::min(address, *open_data_ + code_at(image_.elf, *open_data_).size())});
    open_data_.reset();
    if (symbol.name.starts_with("$d")) open_data_ = address;
    if (arch_.has_thumb && !open_data_) modes_.push_back({address, symbol.name.starts_with("$t")});
  }

  Examiner& examiner(unsigned worker) { return examiners_.get(worker, image_, brief_); }

  // `make` examines item `index`, or returns nothing.
  void run_stage(size_t count,
                 FunctionRef<std::optional<Examination>(Examiner&, size_t index)> make) {
    std::vector<std::vector<Examination>> results((count + kRootsPerTask - 1) / kRootsPerTask);
    parallel_for(results.size(), [&](size_t task, unsigned worker) {
      for (size_t index = task * kRootsPerTask; index < std::min(count, (task + 1) * kRootsPerTask);
           ++index) {
        if (auto result = make(examiner(worker), index))
          results[task].push_back(std::move(*result));
      }
    });
    for (auto& task : results) {
      for (Examination& result : task) rooted_.insert(result.root.start.address);
    }
    for (auto& task : results) {
      for (Examination& result : std::exchange(task, {})) accept(std::move(result));
    }
  }

  bool is_entry_point(Address address) const {
    return address == image_.code_address(image_.elf.entry()).address && image_.elf.is_program();
  }

  void accept(Examination result) {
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
      if (!rooted_.contains(image_.code_address(pointer).address))
        hints_.push_back(image_.code_address(pointer));
    }
    examined_.push_back(std::move(result));
  }

  void examine_pending() {
    while (!pending_.empty()) {
      std::vector<Root> roots = std::exchange(pending_, {});
      std::ranges::sort(roots, {}, &Root::start);
      run_stage(roots.size(),
                [&](Examiner& examiner, size_t index) { return examiner.examine(roots[index]); });
    }
  }

  std::pair<size_t, size_t> extents_in_scope() const {
    const size_t first = image_.extents.first_ending_after(scope_.begin);
    return {first,
            std::min(image_.extents.first_ending_after(scope_.end - 1) + 1, image_.extents.size()) -
                first};
  }

  // An entry does not say which instruction set its code is in.
  std::optional<bool> known_mode(Address address) const {
    if (!arch_.has_thumb) return false;
    const auto next = std::ranges::upper_bound(modes_, address, {}, &CodeAddress::address);
    return next == modes_.begin() ? std::nullopt : std::optional(next[-1].thumb);
  }

  void examine_entries() {
    const auto [first, count] = extents_in_scope();
    // These two lists overlap, and one pass in order of address keeps the caches warm.
    std::vector<Root> others = std::exchange(pending_, {});
    llvm::DenseMap<Address, bool> modes;
    for (const Root& root : others) modes[root.start.address] = root.start.thumb;
    run_stage(count, [&](Examiner& examiner, size_t index) -> std::optional<Examination> {
      const Extent extent = image_.extents[first + index];
      const Address begin = extent.range.begin;
      if (const auto known = modes.find(begin); known != modes.end())
        return examiner.examine({{begin, known->second}});
      const std::optional<bool> thumb = known_mode(begin);
      if (!thumb || begin != extent.entry->range.begin) return std::nullopt;
      examiner.rows().trim(begin);
      const RangedRow* stated = examiner.rows().at(image_.first_instruction(extent.range));
      if (stated == nullptr || stated->row.signal_frame || !is_entry_row(arch_, stated->row))
        return std::nullopt;
      return examiner.examine({{begin, *thumb}});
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
    for (; known_count_ < examined_.size(); ++known_count_) {
      const Examination& each = examined_[known_count_];
      append(known_, each.reached);
      append(known_, each.data);
      if (!each.padding.empty()) known_.push_back(each.padding);
    }
    if (known_.size() > before) join_ranges(image_, known_);
    return known_;
  }

  // Whether a result is free of signs that the wrong instruction set was tried.
  static bool is_clean(const Examination& result) {
    return result.is_plausible && std::ranges::none_of(result.findings, [](const Finding& finding) {
             return finding.cause == Cause::undecodable || finding.cause == Cause::wrong_value;
           });
  }

  void examine_unreached_entries() {
    const std::vector<Range>& known = known_ranges();
    const auto [first, count] = extents_in_scope();
    run_stage(count, [&](Examiner& examiner, size_t index) -> std::optional<Examination> {
      const Address begin = image_.first_instruction(image_.extents[first + index].range);
      const auto next = std::ranges::upper_bound(known, begin, {}, &Range::end);
      if ((next != known.end() && next->contains(begin)) || !image_.region_at(begin).is_exact())
        return std::nullopt;
      examiner.rows().trim(begin);
      const RangedRow* stated = examiner.rows().at(begin);
      if (stated == nullptr || (stated->row.signal_frame && !is_entry_row(arch_, stated->row)))
        return std::nullopt;
      const Basis basis = is_entry_row(arch_, stated->row) ? Basis::entry : Basis::first_row;
      if (const std::optional<bool> thumb = known_mode(begin))
        return examiner.examine({{begin, *thumb}, basis});

      std::optional<Examination> plausible;
      for (const bool thumb : {true, false}) {
        Examination result =
            examiner.examine({{begin, thumb}, basis == Basis::entry ? Basis::speculation : basis});
        if (is_clean(result)) return result;
        if (result.is_plausible && basis == Basis::entry && !plausible)
          plausible = std::move(result);
      }
      return plausible;
    });
    examine_pending();
  }

  bool search_gaps() {
    const std::vector<Range>& known = known_ranges();
    std::vector<Range> holes;
    for (const Segment& code : image_.elf.code()) {
      for (const Range hole : holes_in(image_, code.range.clipped_to(scope_), known)) {
        if (searched_.insert({hole.begin, hole.end}).second) holes.push_back(hole);
      }
    }
    std::ranges::sort(hints_);
    hints_.erase(std::ranges::unique(hints_).begin(), hints_.end());

    std::vector<std::vector<Examination>> found(holes.size());
    parallel_for(holes.size(), [&](size_t index, unsigned worker) {
      found[index] =
          search_gap(image_, examiner(worker), holes[index], {known, rooted_, hints_, modes_});
    });

    bool any = false;
    for (auto& results : found) {
      for (Examination& result : results) {
        any = true;
        accept(std::move(result));
      }
    }
    examine_pending();
    return any;
  }

  // A function without bounds may have run on into one that was found only later.
  bool reexamine_overruns() {
    std::vector<Address> starts;
    for (const Examination& each : examined_) {
      const Address start = each.root.start.address;
      if (!each.is_bounded && !image_.is_function_start(start) && called_.contains(start))
        starts.push_back(start);
    }
    if (starts.empty()) return false;
    std::ranges::sort(starts);
    image_.add_function_starts(starts);
    examiners_ = {};

    std::vector<Root> again;
    std::erase_if(examined_, [&](const Examination& each) {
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
    run_stage(again.size(), [&](Examiner& examiner, size_t index) {
      Root root = again[index];
      if (root.basis == Basis::speculation && called_.contains(root.start.address))
        root.basis = Basis::entry;
      Examination result = examiner.examine(root);
      return result.is_plausible ? std::optional(std::move(result)) : std::nullopt;
    });
    examine_pending();
    return !again.empty();
  }

  // A doubted jump is real, and the rows at its target wrong, unless that is some other function's.
  void insist_on_doubted_jumps() {
    llvm::DenseSet<Address> orphans;
    for (const Examination& each : examined_)
      orphans.insert(each.doubted_targets.begin(), each.doubted_targets.end());
    if (orphans.empty()) return;
    std::vector<Address> sorted(orphans.begin(), orphans.end());
    std::ranges::sort(sorted);
    for (const Examination& each : examined_) {
      for (const Range range : each.reached) {
        for (auto target = std::ranges::lower_bound(sorted, range.begin);
             target != sorted.end() && *target < range.end; ++target) {
          const bool is_function =
              each.returns || called_.contains(*target) || tail_called_.contains(*target);
          if (each.root.start.address != *target || is_function) orphans.erase(*target);
        }
      }
    }
    std::erase_if(examined_, [&](const Examination& each) {
      const bool insists = std::ranges::any_of(
          each.doubted_targets, [&](Address target) { return orphans.contains(target); });
      if (insists) pending_.push_back({each.root.start, each.root.basis, true});
      return insists || orphans.contains(each.root.start.address);
    });
    known_count_ = 0;
    examine_pending();
  }

  Survey assemble() {
    Survey result;
    result.data = data_;
    for (Examination& each : examined_) {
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
    join_ranges(image_, result.code);
    join_ranges(image_, result.data);
    std::ranges::sort(result.starts);
    std::ranges::stable_sort(result.ends);
    return result;
  }

  Image& image_;
  const Arch& arch_;
  const Brief& brief_;
  Range scope_;
  bool skips_entries_ = false;
  PerWorker<Examiner> examiners_;

  llvm::DenseSet<Address> rooted_;
  llvm::DenseSet<Address> called_;
  llvm::DenseSet<Address> tail_called_;
  llvm::DenseSet<std::pair<Address, Address>> searched_;
  std::vector<Root> pending_;
  std::deque<Examination> examined_;
  std::vector<Range> known_;
  size_t known_count_ = 0;          // how many of `examined_` are in it
  std::vector<CodeAddress> hints_;  // where functions may start
  std::vector<CodeAddress> modes_;  // from mapping symbols
  std::vector<Range> data_;
  std::optional<Address> open_data_;
};

}  // namespace

std::vector<Range> holes_in(const Image& image, Range range, std::span<const Range> known) {
  std::vector<Range> holes;
  auto next = std::ranges::upper_bound(known, range.begin, {}, &Range::end);
  for (Address at = range.begin; at < range.end;) {
    const Address end = next == known.end() ? range.end : std::clamp(next->begin, at, range.end);
    const Address begin = at < end ? image.past_padding(at, end) : end;
    if (begin < end) holes.push_back({begin, end});
    at = next == known.end() ? range.end : (next++)->end;
  }
  return holes;
}

Survey survey(Image& image, const Brief& brief, Range scope) {
  return Surveyor(image, brief, scope).run();
}

Survey survey_gaps(Image& image, const Brief& brief) {
  return Surveyor(image, brief, kEveryAddress).run_in_gaps();
}

}  // namespace unspool
