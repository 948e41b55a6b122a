// A symbol or a default first row only suggests an ordinary entry. If an edge then shows code to be
// entered in another way, the analysis that rested on the suggestion is thrown away.
//
// Each function is first analysed as if its callees kept the ABI. The few that do not get
// summaries, and their callers are analysed again, for a fixed number of rounds.
#include "emulator/discover/revisions.h"

#include "emulator/discover/conventions.h"

namespace unspool {

void insist_on_doubted_jumps(const Image& image, FunctionSet& set) {
  llvm::DenseSet<Address> orphans;
  for (const Function& each : set.functions) {
    for (const Address target : each.doubted_targets) {
      if (!set.is_entered(target) && image.pointers_into({target, target + 1}).empty())
        orphans.insert(target);
    }
  }
  if (orphans.empty()) return;
  std::vector<Address> sorted(orphans.begin(), orphans.end());
  std::ranges::sort(sorted);
  for (const Function& each : set.functions) {
    for (const Range range : each.reached) {
      for (auto target = std::ranges::lower_bound(sorted, range.begin);
           target != sorted.end() && *target < range.end; ++target) {
        if (each.root.start.address != *target || each.returns) orphans.erase(*target);
      }
    }
  }
  for (Function& each : set.functions) {
    std::ranges::copy_if(each.doubted_targets, std::back_inserter(each.root.parts),
                         [&](Address target) { return orphans.contains(target); });
  }
  set.analyse_again([](const Function& each) { return !each.root.parts.empty(); });
}

void enter_through_other_links(FunctionSet& set) {
  const llvm::DenseSet<Address> changed = find_other_links(set.functions, set.called);
  if (changed.empty()) return;
  set.analyse_again(
      [&](const Function& each) { return changed.contains(each.root.start.address); });
}

void pass_addresses_to_callees(FunctionSet& set) {
  llvm::DenseMap<Address, List<PassedAddress>> by_callee;
  for (const Function& each : set.functions) {
    for (const auto& [callee, passed] : each.passes) {
      List<PassedAddress>& known = by_callee[callee];
      if (std::ranges::count(known, passed.reg, &PassedAddress::reg) == 0) known.push_back(passed);
    }
  }
  if (by_callee.empty()) return;
  for (Function& each : set.functions) {
    if (!each.tail_calls.empty() ||
        std::ranges::count(each.findings, Cause::indirect_jump, &Finding::cause) > 0)
      each.root.passed = by_callee.lookup(each.root.start.address);
  }
  set.analyse_again([](const Function& each) { return !each.root.passed.empty(); });
}

void forbid_skipped_callers(FunctionSet& set) {
  bool found = false;
  for (Function& each : set.functions) {
    if (!each.skips_caller || !set.called_and_resumed.contains(each.root.start.address)) continue;
    each.root.may_skip_caller = false;
    found = true;
  }
  if (found) set.analyse_again([](const Function& each) { return !each.root.may_skip_caller; });
}

Image::Summaries settle(const Image& image, FunctionSet& set) {
  for (Function& each : set.functions) {
    const Address start = each.root.start.address;
    each.is_named = set.is_named(start);
    each.is_pointed_to =
        set.pointed_to.contains(start) || (!each.is_entry_known && !each.derived.empty() &&
                                           !image.pointers_into({start, start + 1}).empty());
    each.is_entry_known |= set.called.contains(start) || each.root.link != kNoRegister;
  }
  return settle_conventions(image, set.functions);
}

void apply_summaries(Image& image, FunctionSet& set) {
  constexpr unsigned kMaxSummaryRounds = 4;
  for (unsigned round = 0;; ++round) {
    Image::Summaries summaries = settle(image, set);
    llvm::DenseSet<Address> changed;
    for (const auto& [start, summary] : summaries) {
      if (image.summaries.lookup(start) != summary) changed.insert(start);
    }
    for (const auto& [start, summary] : image.summaries) {
      if (!summaries.contains(start)) changed.insert(start);
    }
    if (changed.empty() || round == kMaxSummaryRounds) return;
    image.summaries = std::move(summaries);
    set.analyse_again([&](const Function& each) {
      return std::ranges::any_of(each.callees,
                                 [&](Address callee) { return changed.contains(callee); });
    });
  }
}

void drop_mistaken_entries(const Image& image, FunctionSet& set) {
  llvm::DenseSet<Address> mistaken;
  for (const Function& each : set.functions) {
    mistaken.insert(each.parts.begin(), each.parts.end());
    if (each.root.link != kNoRegister) mistaken.insert(each.root.start.address);
  }
  if (mistaken.empty()) return;
  const auto is_mistaken = [&](const Function& each) {
    const Address start = each.root.start.address;
    return each.root.link == kNoRegister && mistaken.contains(start) && !set.is_entered(start);
  };
  // Such an analysis takes a jump back into the parent for a tail call, to one more function.
  llvm::DenseSet<Address> rejoined;
  for (const Function& each : set.functions) {
    if (!is_mistaken(each)) continue;
    for (const CodeAddress callee : each.tail_calls) {
      const Region region = image.region_at(callee.address);
      if (region.is_exact() && region.range.begin != callee.address &&
          !set.called.contains(callee.address) && !set.is_named(callee.address))
        rejoined.insert(callee.address);
    }
  }
  set.remove_if(is_mistaken);
  for (const Function& each : set.functions) {
    for (const CodeAddress callee : each.tail_calls) rejoined.erase(callee.address);
  }
  set.remove_if([&](const Function& each) { return rejoined.contains(each.root.start.address); });
}

}  // namespace unspool
