// Finding functions that nothing names or calls.
//
// Each place where one could start is tried as a speculation, and kept if it behaves like a
// function: above all, if its returns find the return address. After a failure the search skips to
// where straight-line code stops. A function that never returns is missed, unless it saves its link
// register. The work is bounded by the size of the gap.
//
// In threaded code, and in an interpreter that was not understood, every place leads on into the
// same large body, and fails there. So once several attempts have failed in some code, later ones
// stop when they get there, unless they do what only a function does: make a frame.
#include "emulator/discover/gap_search.h"

#include <set>

namespace unspool {
namespace {

class GapSearch {
 public:
  GapSearch(const Image& image, FunctionAnalyser& analyser, Range gap, Mode likeliest,
            const Surroundings& around, Failures& failures)
      : image_(image),
        analyser_(analyser),
        gap_(gap),
        around_(around),
        failures_(failures),
        budget_(static_cast<int64_t>(around.spare_work + kWorkPerByte * gap.size())),
        latest_mode_(likeliest) {
    for (auto hint = std::ranges::lower_bound(around.hints, CodeAddress{gap.begin});
         hint != around.hints.end() && hint->address < gap.end; ++hint) {
      hints_.push_back(*hint);
    }
    for (const Address pointer : image.pointers_into(gap))
      hints_.push_back(image.arch.code_address(pointer));
    std::ranges::sort(hints_);
  }

  std::vector<Function> run() {
    for (Address at = gap_.begin; at < gap_.end && budget_ > 0;) {
      const Address next = image_.region_at(at).is_exact() ? search_in_entry(at) : search_at(at);
      at = past_known(std::max(next, at + 1));
    }
    std::ranges::move(failed_, std::back_inserter(found_));
    return std::move(found_);
  }

 private:
  // Attempts may cover the same code many times, but not without bound. This counts instructions.
  static constexpr uint64_t kWorkPerByte = 4;

  static constexpr uint64_t kCostlyWork = 128;
  static constexpr unsigned kFailuresUntilHopeless = 8;
  static constexpr uint64_t kCellSize = 64;
  static constexpr uint64_t kAlwaysTried = 256;  // bytes from the start

  static constexpr size_t kRecentFunctions = 4;  // those that a part just after them may belong to

  Address past_known(Address at) {
    for (Address before = 0; before != at && at < gap_.end;) {
      before = at;
      while (!known_.empty() && known_.begin()->begin <= at)
        at = std::max(at, known_.extract(known_.begin()).value().end);
      at = image_.past_padding(at + -at % image_.arch.instruction_alignment, gap_.end);
    }
    return at;
  }

  std::span<const CodeAddress> hints_from(Address at) const {
    return {std::ranges::lower_bound(hints_, CodeAddress{at}), hints_.end()};
  }

  bool has_hint(CodeAddress start) const { return std::ranges::binary_search(hints_, start); }

  Address next_hint_after(Address at) const {
    return hints_from(at + 1).empty() ? gap_.end : hints_from(at + 1)[0].address;
  }

  // Within an FDE, code that nothing reaches is a function only if it is a stub, as in a PLT, or if
  // something refers to it and its row agrees.
  Address search_in_entry(Address at) {
    const auto hints = hints_from(at);
    const bool is_hinted = !hints.empty() && hints[0].address == at;
    const CodeAddress start = is_hinted ? hints[0] : CodeAddress{at};
    const RangedRow* stated = analyser_.rows().at(at);
    const bool may_start = stated != nullptr && image_.arch.is_entry_row(stated->row);
    if (may_start && (is_hinted || analyser_.callees().is_stub(start)) && attempt(start)) return at;
    return std::min(image_.region_at(at).range.end, next_hint_after(at));
  }

  // The instruction sets to try, the likeliest first.
  llvm::SmallVector<Mode, 2> modes_at(Address at) const {
    const auto mapped = std::ranges::upper_bound(around_.modes, at, {}, &CodeAddress::address);
    if (mapped != around_.modes.begin()) return {mapped[-1].mode};
    const auto hints = hints_from(at);
    if (!hints.empty() && hints[0].address == at && hints[0].mode != Mode::standard)
      return {hints[0].mode};
    llvm::SmallVector<Mode, 2> modes{latest_mode_};
    for (const Mode mode : image_.arch.modes()) {
      if (mode != latest_mode_) modes.push_back(mode);
    }
    return modes;
  }

  Address search_at(Address at) {
    const auto modes = modes_at(at);
    for (const Mode mode : modes) {
      if (attempt({at, mode})) return at;
    }
    return std::min(
        {next_place_after({at, modes[0]}), next_hint_after(at), image_.region_at(at).range.end});
  }

  // The next function cannot start before this code stops running on. But literals may pass for
  // code that runs on into it, so where there are any, each place is tried for a while.
  Address next_place_after(CodeAddress start) {
    if (!image_.arch.has_literal_pools) return end_of_straight_line(start);
    constexpr uint64_t kLongestPoolLikeCode = 32;
    if (!line_.contains(start.address)) line_ = {start.address, end_of_straight_line(start)};
    const bool is_code = start.address - line_.begin >= kLongestPoolLikeCode;
    return is_code ? line_.end : start.address + image_.arch.instruction_alignment;
  }

  Address end_of_straight_line(CodeAddress start) {
    for (Cursor cursor(analyser_.decoder(), image_.program, start);
         cursor.position().address < gap_.end;) {
      const Located located = cursor.next();
      // After data, there is no telling, unless instructions are short enough to try them all.
      if (located->is_nonsense()) return image_.arch.has_literal_pools ? located.address : gap_.end;
      const bool may_stop = located->flow == Flow::call
                                ? image_.past_padding(located.end(), gap_.end) > located.end() ||
                                      analyser_.callees().target_of(located, nullptr).never_returns
                                : located->flow != Flow::next && !located.is_conditional();
      if (may_stop) return located.end();
    }
    return gap_.end;
  }

  // Only a part of a function jumps there.
  bool is_inside_function(Address address) const {
    if (around_.starts.contains(address) || analyser_.callees().is_stub({address})) return false;
    if (std::ranges::any_of(found_ | std::views::reverse | std::views::take(kRecentFunctions),
                            [&](const Function& each) {
                              return each.root.start.address != address &&
                                     std::ranges::any_of(each.reached, [&](Range range) {
                                       return range.contains(address);
                                     });
                            })) {
      return true;
    }
    return holds(around_.known, address);
  }

  // The upper half of most ARM instructions reads as a Thumb branch. So one word that only leads
  // elsewhere is Thumb code only if it leads to a function.
  bool is_misread_word(const Function& function, Range first) const {
    const CodeAddress start = function.root.start;
    if (start.mode != Mode::alternate || first.size() > 4 || first.end % 4 != 0 || has_hint(start))
      return false;
    return function.reached.size() > 1 ||
           std::ranges::any_of(function.tail_calls, [&](CodeAddress callee) {
             return !around_.starts.contains(callee.address) &&
                    !analyser_.callees().is_stub(callee);
           });
  }

  bool is_hopeless(Address address) const {
    const Address cell = address / kCellSize;
    return failures_.lookup(cell) + around_.failures.lookup(cell) >= kFailuresUntilHopeless;
  }

  void note_failure(const Function& result) {
    if (result.work < kCostlyWork) return;
    for (const Range range : result.reached) {
      for (Address cell = range.begin / kCellSize; cell <= (range.end - 1) / kCellSize; ++cell)
        ++failures_[cell];
    }
  }

  bool attempt(CodeAddress start) {
    if (budget_ <= 0 || is_in_other_mode(image_.program, start)) return false;
    // Go's table names every function, so any other gap is the rest of one.
    if (!image_.follows_c_abi(start.address) && !has_hint(start)) return false;
    Root root{start, Root::Basis::speculation, std::min<size_t>(budget_, kLargestSpeculation)};
    const auto gives_up_at = [&](Address address) {
      return address - start.address > kAlwaysTried && is_hopeless(address);
    };
    root.is_hopeless = gives_up_at;
    Function result = analyser_.analyse(root);
    result.root.is_hopeless = nullptr;
    budget_ -= static_cast<int64_t>(result.work);
    if (!result.is_plausible) {
      note_failure(result);
      if (result.looks_like_code && has_hint(start)) failed_.push_back(std::move(result));
      return false;
    }
    // A function runs on into code that is known already only if that restores what it has saved.
    const auto* first = std::ranges::find_if(
        result.reached, [&](Range range) { return range.contains(start.address); });
    if (first == result.reached.end() || (first->end > gap_.end && !result.restores_registers))
      return false;
    if (is_misread_word(result, *first)) return false;
    if (std::ranges::any_of(result.tail_calls,
                            [&](CodeAddress callee) { return is_inside_function(callee.address); }))
      return false;
    known_.insert(result.reached.begin(), result.reached.end());
    known_.insert(result.data.begin(), result.data.end());
    latest_mode_ = start.mode;
    found_.push_back(std::move(result));
    return true;
  }

  const Image& image_;
  FunctionAnalyser& analyser_;
  Range gap_;
  const Surroundings& around_;
  Failures& failures_;
  int64_t budget_;
  std::vector<CodeAddress> hints_;
  std::set<Range> known_;
  std::vector<Function> found_;
  std::vector<Function> failed_;
  Mode latest_mode_;
  Range line_;  // of straight code, in which no function has been found to start
};

}  // namespace

std::vector<Range> cut_for_threads(const Image& image, std::span<const Range> gaps) {
  constexpr uint64_t kLeastPiece = 1 << 20;
  constexpr uint64_t kFunctionAlignment = 16;
  std::vector<Range> pieces;
  for (Range rest : gaps) {
    const auto pointers =
        rest.size() > 2 * kLeastPiece ? image.pointers_into(rest) : std::span<const Address>();
    for (const Address pointer : pointers) {
      const Address start = image.arch.code_address(pointer).address;
      const bool follows_padding =
          image.is_padding({start - image.arch.instruction_alignment, start});
      if (start - rest.begin >= kLeastPiece && start % kFunctionAlignment == 0 && follows_padding)
        pieces.push_back({std::exchange(rest.begin, start), start});
    }
    pieces.push_back(rest);
  }
  return pieces;
}

// Threaded code has a gap every few instructions, and each leads on into all the rest.
uint64_t spare_work_for(const Image& image, size_t gaps) {
  constexpr uint64_t kMostForOneGap = 1 << 13;
  constexpr uint64_t kForAnyProgram = 1 << 22;
  uint64_t work = kForAnyProgram;
  for (const Segment& code : image.program.code()) work += code.range.size();
  return std::min(kMostForOneGap, work / std::max<size_t>(gaps, 1));
}

std::vector<Function> search_gap(const Image& image, FunctionAnalyser& analyser, Range gap,
                                 Mode likeliest, const Surroundings& around, Failures& failures) {
  return GapSearch(image, analyser, gap, likeliest, around, failures).run();
}

}  // namespace unspool
