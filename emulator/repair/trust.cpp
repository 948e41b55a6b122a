// Repair does no harm.
//
// A stated rule is replaced only where it is certainly wrong, and only that rule: if the CFA is
// right, the row keeps it and every other rule that holds. A row stays as it is wherever some
// function that is known to be entered finds it right. Code without rows gets them only if it is
// known how it is entered, every return adds up, and no function that was not understood runs it
// too, perhaps with another frame.
#include "emulator/repair/trust.h"

#include <map>

#include "arch/go_frames.h"
#include "emulator/repair/derive.h"

namespace unspool {
namespace {

// Which of one function's rules are wrong, from each address until the next.
std::map<Address, RegisterSet> wrong_rules(const Image& image, const Function& function) {
  std::map<Register, std::vector<Range>> by_register;
  for (const Finding& finding : function.findings) {
    if (finding.is_wrong_rule()) by_register[finding.reg].push_back(finding.range);
  }
  std::map<Address, RegisterSet> changes{{0, {}}, {kEveryAddress.end, {}}};
  for (auto& [reg, ranges] : by_register) {
    image.join_ranges(ranges);
    for (const Range range : ranges) {
      changes[range.begin].insert(reg);
      changes[range.end].insert(reg);
    }
  }
  uint64_t wrong = 0;
  for (auto& [address, toggled] : changes) {
    wrong ^= toggled.bits();
    toggled = RegisterSet(wrong);
  }
  return changes;
}

DerivedRow mend(const Row& stated, const DerivedRow& derived, RegisterSet wrong) {
  if (wrong.contains(kCfa) || !stated.cfa.is_computed() || !stated.ra.has_base()) return derived;
  DerivedRow row = derived;
  row.cfa = stated.cfa;
  if (!wrong.contains(kPc)) {
    row.ra = stated.ra;
    row.signed_ra = stated.signed_ra;
  }
  std::erase_if(row.saved, [&](const auto& rule) { return !wrong.contains(rule.first); });
  for (const Register reg : stated.moved() - wrong) row.saved.emplace_back(reg, stated[reg]);
  std::ranges::sort(row.saved, {}, &std::pair<Register, Location>::first);
  return row;
}

DerivedRow without(DerivedRow row, RegisterSet registers) {
  if (registers.empty()) return row;
  std::erase_if(row.saved, [&](const auto& rule) { return registers.contains(rule.first); });
  for (const Register reg : registers) row.saved.emplace_back(reg, Location::undefined());
  std::ranges::sort(row.saved, {}, &std::pair<Register, Location>::first);
  return row;
}

// The code in which functions that are known to be entered find the CFA and return address right.
std::vector<Range> confirmed_code(const Image& image, const Discovery& found) {
  std::vector<Range> confirmed;
  for (const Function& function : found.functions) {
    if (!function.is_sound || !function.is_entry_known || function.root.basis != Root::Basis::entry)
      continue;
    std::vector<Range> doubtful;
    for (const Finding& finding : function.findings) {
      if (verdict_of(finding.cause) != Verdict::note) doubtful.push_back(finding.range);
    }
    image.join_ranges(doubtful);
    for (const Range range : function.reached)
      std::ranges::copy(image.holes_in(range, doubtful), std::back_inserter(confirmed));
  }
  image.join_ranges(confirmed);
  return confirmed;
}

class Selection {
 public:
  Selection(const Image& image, const Discovery& found) : image_(image), rows_(image.extents) {
    if (has_wrong_rule(found.findings)) confirmed_ = confirmed_code(image, found);
  }

  void add(const Function& function) {
    const std::map<Address, RegisterSet> wrong = wrong_rules(image_, function);
    rows_.trim(function.root.start.address);
    const std::vector<DerivedRange> rows = function.derived.unpack();
    if (is_part_of_stated_frame(function, rows)) return;
    for (const DerivedRange& derived : rows) {
      for (Address at = derived.range.begin; at < derived.range.end;) {
        const auto next = wrong.upper_bound(at);
        const RangedRow* stated = rows_.at(at);
        const Range part{at, std::min({derived.range.end, next->first, end_of_row(stated, at)})};
        if (const auto row = choose(function, *derived.row, stated, std::prev(next)->second, at))
          chosen_.push_back(
              {part, *row == *derived.row ? derived.row : pool_.share(*row), derived.mode});
        at = part.end;
      }
    }
  }

  // No row has anything in common with an empty one.
  void forbid(Range range) {
    const Region region = image_.region_at(range.begin);
    if (!region.extent)
      chosen_.push_back({range.clipped_to(region.range), pool_.share({}), Mode::standard});
  }

  // Takes what no row at or after `limit` could overlap.
  DerivedRanges take_before(Address limit) {
    std::ranges::sort(chosen_, {}, &DerivedRange::range);
    auto last_gap = chosen_.begin();
    Address end = 0;
    for (auto each = chosen_.begin(); each != chosen_.end();) {
      end = std::max(end, each->range.end);
      if (end > limit) break;
      ++each;
      if (each == chosen_.end() || each->range.begin >= end) last_gap = each;
    }
    DerivedRanges taken(std::move_iterator(chosen_.begin()), std::move_iterator(last_gap));
    chosen_.erase(chosen_.begin(), last_gap);
    return taken;
  }

  size_t size() const { return chosen_.size(); }

 private:
  // An exidx entry does not say where its function ends. A guess under one that has a frame is a
  // function of its own only if it makes a frame too. Otherwise it is a piece, or is misread.
  bool is_part_of_stated_frame(const Function& function, std::span<const DerivedRange> rows) {
    if (function.root.basis != Root::Basis::speculation) return false;
    const RangedRow* stated = rows_.at(function.root.start.address);
    const Location frameless = image_.arch.entry_cfa;
    return stated != nullptr && stated->row.calls_only && stated->row.cfa.is_computed() &&
           stated->row.cfa != frameless && std::ranges::all_of(rows, [&](const DerivedRange& each) {
             return each.row->cfa == frameless;
           });
  }

  Address end_of_row(const RangedRow* stated, Address at) const {
    const size_t index = image_.extents.first_ending_after(at);
    if (index == image_.extents.size()) return kEveryAddress.end;
    const Range extent = image_.extents[index].range;
    if (extent.begin > at) return extent.begin;
    return stated == nullptr ? extent.end : std::min(extent.end, stated->range.end);
  }

  std::optional<DerivedRow> choose(const Function& function, const DerivedRow& derived,
                                   const RangedRow* stated, RegisterSet wrong, Address at) const {
    if (stated != nullptr && !stated->row.calls_only) {
      if (wrong.empty() || holds(confirmed_, at)) return std::nullopt;
      return mend(stated->row, derived, wrong);
    }
    if (wrong.empty() && !(function.is_sound && function.is_entry_known)) return std::nullopt;
    return without(derived, function.inherits | never_kept_at(at));
  }

  // Go's callees keep no register for it, but for a frame pointer.
  RegisterSet never_kept_at(Address at) const {
    const RegisterSet unkept = image_.arch.callee_saved - image_.callee_saved_at(at);
    if (unkept.empty() || !go_frames_of(image_.arch).has_frame_pointer) return unkept;
    return unkept - RegisterSet::of(kFp);
  }

  const Image& image_;
  StatedRows rows_;
  std::vector<Range> confirmed_;
  RowPool pool_;
  DerivedRanges chosen_;
};

}  // namespace

void for_each_trusted_row(const Image& image, const Discovery& found,
                          FunctionRef<void(DerivedRange)> visit) {
  std::vector<std::pair<Address, size_t>> by_lowest_row;
  for (size_t index = 0; index < found.functions.size(); ++index) {
    const std::vector<DerivedRange> derived = found.functions[index].derived.unpack();
    if (derived.empty()) continue;
    by_lowest_row.emplace_back(std::ranges::min(derived, {}, &DerivedRange::range).range.begin,
                               index);
  }
  std::ranges::sort(by_lowest_row);

  // A large program's rows would not fit in memory all at once.
  constexpr size_t kLeastBatch = 1 << 16;
  Selection selection(image, found);
  for (const Range range : found.disputed) selection.forbid(range);
  size_t waiting = 0;
  const auto hand_on = [&](Address limit) {
    for (DerivedRange& each : reconcile(selection.take_before(limit))) visit(std::move(each));
    waiting = selection.size();
  };
  for (const auto& [lowest, index] : by_lowest_row) {
    if (selection.size() > 2 * waiting + kLeastBatch) hand_on(lowest);
    selection.add(found.functions[index]);
  }
  hand_on(kEveryAddress.end);
}

}  // namespace unspool
