// Each procedure is planned by itself, and puts a directive in the innermost gap, next to its
// instruction. If that gap is in a macro, every use in every source has to want the same text
// there. Where they do not, the gap is barred for that topic, and those procedures are planned
// again, which moves the directive out towards the use. Bars are never lifted, so this ends.
#include "fix/agreement.h"

#include <numeric>

#include "base/parallel.h"
#include "fix/spelling.h"

namespace unspool {
namespace {

using Kind = Step::Kind;
using Key = std::pair<uint32_t, Topic>;

// What the uses of one site want there on one topic.
struct Motion {
  Spellings agreed;
  std::set<const Event*> uses;
  std::set<size_t> procedures;
  size_t times = 0;  // one use may want it more than once
  std::pair<Kind, int32_t> rank;
  bool signs_with_key_b = false;

  const std::string* text() const {
    const auto* found = std::ranges::find_if(agreed, [](auto& each) { return !each.empty(); });
    return found == agreed.end() ? nullptr : found;
  }
};

// A procedure, with its source.
struct Member {
  const Procedure& procedure;
  const Party& party;
  const Speller& speller;
};

class Negotiation {
 public:
  Negotiation(std::span<const Member> members, const std::vector<Site>& sites, bool prefers_sp)
      : members_(members), sites_(sites), prefers_sp_(prefers_sp), plans_(members.size()) {}

  Agreement run() {
    std::vector<size_t> stale = every_procedure();
    while (!stale.empty()) {
      parallel_for(stale.size(), [&](size_t index, unsigned /*worker*/) {
        const auto& [procedure, party, speller] = members_[stale[index]];
        plans_[stale[index]] =
            plan_procedure(party.arch, party.trace, procedure, bans_, prefers_sp_);
      });
      gather_motions();
      stale = settle_disputes();
    }
    auto edits = write_edits();
    return {std::move(plans_), std::move(edits)};
  }

 private:
  void gather_motions() {
    motions_.clear();
    for (size_t procedure = 0; procedure < plans_.size(); ++procedure) {
      const auto support = [&](Key key, const Event* use, const Spellings& spellings) -> Motion& {
        Motion& motion = motions_[key];
        for (size_t i = 0; i < spellings.size(); ++i) {
          if (motion.times == 0) motion.agreed[i] = spellings[i];
          if (motion.agreed[i] != spellings[i]) motion.agreed[i].clear();
        }
        ++motion.times;
        motion.uses.insert(use);
        motion.procedures.insert(procedure);
        return motion;
      };
      for (const Insertion& each : plans_[procedure].insertions) {
        Motion& motion = support({each.gap->site, topic_of(each.step)}, each.gap,
                                 members_[procedure].speller.spell(each));
        motion.rank = {each.step.kind, each.step.location.offset};
        motion.signs_with_key_b = each.signs_with_key_b;
      }
      for (const Event* each : plans_[procedure].removals)
        support({each->site, kRemoval}, each, {"remove"});
    }
  }

  bool is_agreed(Key key, const Motion& motion) const {
    return motion.text() != nullptr && motion.uses.size() == sites_[key.first].uses &&
           motion.times % motion.uses.size() == 0;
  }

  // Settles the disputes on one kind of topic, since later kinds depend on the earlier. Returns the
  // procedures to plan again.
  std::vector<size_t> settle_disputes() {
    std::set<size_t> stale;
    const auto ban_disputed = [&](FunctionRef<bool(Topic)> is_meant, bool only_last = false) {
      for (const auto& [key, motion] : motions_ | std::views::reverse) {
        if (!is_meant(key.second) || is_agreed(key, motion)) continue;
        bans_.insert(key);
        stale.insert(motion.procedures.begin(), motion.procedures.end());
        if (only_last) break;
      }
      return !stale.empty();
    };
    if (make_demands()) return every_procedure();
    // Uses look for a place to remember from the end backwards, and must not pass each other.
    const Topic remember = topic_of({Kind::remember_state});
    if (!ban_disputed([](Topic topic) { return topic == kCfa; }) &&
        !ban_disputed([&](Topic topic) { return topic == remember; }, true))
      ban_disputed([](Topic /*topic*/) { return true; });
    return {stale.begin(), stale.end()};
  }

  // To remember and restore does no harm in a use that has no need to, and a use may as well end
  // where the others do. So those are asked first.
  bool make_demands() {
    const size_t known = bans_.size();
    for (const auto& [key, motion] : motions_) {
      if (is_agreed(key, motion)) continue;
      if (key.second == topic_of({Kind::restore_state})) bans_.emplace(key.first, kMustRestore);
      if (key.second == topic_of({Kind::end})) bans_.emplace(key.first, kMustEnd);
    }
    return bans_.size() > known;
  }

  std::vector<size_t> every_procedure() const {
    std::vector<size_t> all(members_.size());
    // NOLINTNEXTLINE(modernize-use-ranges): gcc 12 has no ranges::iota.
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  std::map<SourceText*, std::vector<TextEdit>> write_edits() const {
    std::vector<std::pair<Key, const Motion*>> ordered;
    for (const auto& [key, motion] : motions_) ordered.emplace_back(key, &motion);
    std::ranges::stable_sort(
        ordered, {}, [](auto& each) { return std::pair(each.first.first, each.second->rank); });

    std::map<SourceText*, std::vector<TextEdit>> edits;
    const std::set<const Event*> first_starts = starts_that_need_a_section();
    for (const auto& [key, motion] : ordered) {
      const Site& site = sites_[key.first];
      const Speller& speller = members_[*motion->procedures.begin()].speller;
      const auto add = [&](const std::string& directive) {
        edits[site.file].push_back(speller.insertion_at(site, directive));
      };
      if (key.second == kRemoval) {
        edits[site.file].push_back(Speller::removal_before(site));
        continue;
      }
      const auto is_first = [&](const Event* use) { return first_starts.contains(use); };
      if (key.second == topic_of({Kind::start}) && std::ranges::any_of(motion->uses, is_first))
        add(".cfi_sections .debug_frame");
      if (motion->signs_with_key_b) add(".cfi_b_key_frame");
      for (size_t i = 0; i < motion->times / motion->uses.size(); ++i) add(*motion->text());
    }
    return edits;
  }

  // Nothing reads .eh_frame where exceptions use exidx, and debuggers read .debug_frame. A source
  // has to say so before its first directive.
  std::set<const Event*> starts_that_need_a_section() const {
    std::map<const Party*, const Event*> earliest;
    for (size_t i = 0; i < plans_.size(); ++i) {
      const Party& party = members_[i].party;
      if (!party.arch.has_thumb || party.trace.has_directives || plans_[i].insertions.empty())
        continue;
      const Event* start = plans_[i].insertions[0].gap;
      const Event*& known = earliest[&party];
      if (known == nullptr || start->order < known->order) known = start;
    }
    const auto starts = earliest | std::views::values;
    return {starts.begin(), starts.end()};
  }

  std::span<const Member> members_;
  const std::vector<Site>& sites_;
  bool prefers_sp_;
  Bans bans_;
  std::vector<Plan> plans_;
  std::map<Key, Motion> motions_;
};

size_t count_unplaced(const Agreement& agreement) {
  return std::ranges::count_if(agreement.plans, [](const Plan& plan) {
    return plan.obstacle && (plan.obstacle->kind == Obstacle::Kind::macro_conflict ||
                             plan.obstacle->kind == Obstacle::Kind::no_gap);
  });
}

}  // namespace

Agreement agree_on_edits(std::span<const Party> parties) {
  std::deque<Speller> spellers;
  std::vector<Member> members;
  for (const Party& party : parties) {
    spellers.emplace_back(party.arch, party.trace);
    for (const Procedure& each : party.procedures)
      members.push_back({each, party, spellers.back()});
  }
  const std::vector<Site>& sites = parties.front().trace.sites;
  Agreement usual = Negotiation(members, sites, false).run();
  if (count_unplaced(usual) == 0) return usual;
  // A macro that moves SP cannot serve both a function with a frame pointer and one without.
  Agreement uniform = Negotiation(members, sites, true).run();
  return count_unplaced(uniform) < count_unplaced(usual) ? std::move(uniform) : std::move(usual);
}

}  // namespace unspool
