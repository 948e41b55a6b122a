#include "verifier/peer_budget.h"

#include <bit>

#include "base/text.h"
#include "verifier/budget.h"

namespace unspool {
namespace {

bool has_form(const Arch& arch, std::span<const Form> forms, const Location& location) {
  return std::ranges::any_of(forms, [&](const Form& form) {
    return form.kind == location.kind && location.vector_granules == 0 &&
           (form.bases.empty() ? location.base == kCfa
                               : std::ranges::count(form.bases, arch.name_of(location.base)) > 0) &&
           form.offsets.contains(location.offset) && form.addends.contains(location.addend);
  });
}

// Empty if the profiler can follow the row.
std::string objection_to(const Peer& peer, const ArchRules& rules, const Arch& arch,
                         const Row& row) {
  if (std::ranges::count(peer.sources, row.source) == 0) {
    return fmt::format("it does not read {}", name_of(row.source));
  }
  if (row.outermost()) return "";
  if (row.signal_frame) return peer.follows_signals ? "" : "it does not follow signal frames";
  const auto no_rule_for = [&](std::string_view what, Register reg) {
    const Location& location = row.rule_for(reg);
    return fmt::format("it has no rule for {} at {}", what,
                       location.has_base() ? to_string(arch, location, reg) : "an expression");
  };
  if (!has_form(arch, rules.cfa, row.cfa)) return no_rule_for("a CFA", kCfa);
  if (!has_form(arch, rules.return_address, row.ra)) return no_rule_for("a return address", kPc);
  if (row.moved().contains(kSp)) return no_rule_for("a stack pointer", kSp);
  const bool saved = row.moved().contains(kFp) && row[kFp].kind != Location::Kind::undefined;
  if (saved && !has_form(arch, rules.frame_pointer, row[kFp])) {
    return no_rule_for("a frame pointer", kFp);
  }
  return "";
}

// Counts the rows that a profiler stores, from ours in order of address.
class RowCounter {
 public:
  explicit RowCounter(const Peer& peer) : peer_(peer) {}

  void add(Range range, const Row& row) {
    const std::array rule{row.cfa, row.ra, row[kFp]};
    if (count_ > 0 && range.begin - range_.end > peer_.ignored_gap) {
      ++count_;
      rule_ = {};
    }
    if (rule == rule_) {
      range_.end = range.end;
      return;
    }
    const bool is_push_or_pop = rule[0].base == rule_[0].base && rule[1] == rule_[1] &&
                                rule[2] == rule_[2] &&
                                std::abs(int64_t{rule[0].offset} - rule_[0].offset) == 8;
    paired_ = !paired_ && is_push_or_pop && range.begin - range_.begin <= peer_.paired_distance;
    count_ += paired_ ? 0 : 1;
    rule_ = rule;
    range_ = range;
  }

  uint64_t count() const { return count_ == 0 ? 0 : count_ + 1; }  // one marks the end

 private:
  const Peer& peer_;
  uint64_t count_ = 0;
  std::array<Location, 3> rule_{};
  Range range_;
  bool paired_ = false;
};

struct Described {
  const RowSource* source;
  Entry entry;
};

// By address, and for each function first the entry that the profiler would use.
std::vector<Described> entries_of(const Peer& peer, const Binary& binary) {
  std::vector<Described> entries;
  for (const RowSource* source : binary.sources()) {
    if (!source->follows_c_abi()) continue;
    for (const Entry& entry : source->entries()) entries.push_back({source, entry});
  }
  std::ranges::stable_sort(entries, {}, [&](const Described& each) {
    return std::pair(each.entry.range.begin, std::ranges::find(peer.sources, each.source->kind()));
  });
  return entries;
}

}  // namespace

PeerBudget peer_budget_for(const Peer& peer, const Binary& binary) {
  constexpr uint64_t kElementSize = 8;
  const Arch& arch = binary.arch();
  const auto rules = std::ranges::find(peer.archs, arch.name, &ArchRules::arch);
  if (rules == peer.archs.end()) return {fmt::format("it does not support {}", arch.name)};

  PeerBudget budget;
  budget.lacks_rows = lacks_rows(binary);
  RowCounter counter(peer);
  Address covered = 0;
  for (const auto& [source, entry] : entries_of(peer, binary)) {
    if (entry.range.begin < covered) continue;
    covered = entry.range.end;
    const size_t lost_before = budget.lost.size();
    const auto object = [&](Address address, std::string reason) {
      ++budget.unsupported_rows;
      if (budget.lost.size() > lost_before) return;
      const Symbol* symbol = binary.function_at(address);
      budget.lost.push_back(
          {address, std::string(symbol == nullptr ? "" : symbol->name), std::move(reason)});
    };
    try {
      source->read_rows(entry, [&](Range range, const Row& row) {
        if (std::ranges::count(peer.sources, row.source) > 0) counter.add(range, row);
        std::string reason = objection_to(peer, *rules, arch, row);
        if (!reason.empty()) object(range.begin, std::move(reason));
      });
    } catch (const Error& error) {
      object(entry.range.begin, describe_corrupt_entry(source->kind(), entry.range.begin, error));
    }
  }

  const uint64_t rows = counter.count();
  if (rows > peer.max_rows) {
    budget.refusal = fmt::format("it takes at most {}", counted(peer.max_rows, "row"));
  }
  if (std::ranges::all_of(binary.sources(), &RowSource::follows_c_abi)) {
    const bool rounds_up = peer.smallest_capacity != 0 && rows != 0;
    budget.table_bytes = rows * peer.row_bytes;
    budget.map_bytes =
        kElementSize *
        (rounds_up ? std::max<uint64_t>(std::bit_ceil(rows + 1), peer.smallest_capacity) : rows);
  }
  return budget;
}

}  // namespace unspool
