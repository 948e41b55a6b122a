#include "oracle/judge/faults.h"

namespace unspool::oracle {
namespace {

class Judge {
 public:
  explicit Judge(const Evidence& evidence) : evidence_(evidence), binary_(evidence.binary()) {
    for (const auto& [address, visited] : evidence.visited())
      conventions_[function_at(address)] |= visited.changed;
    find_registers_never_kept();
    for (const auto& [function, finding] : evidence.claims().findings) {
      if (finding.verdict != "note" || finding.cause == "below-stack-pointer") continue;
      for (const Finding::Stretch& stretch : finding.stretches) {
        if (stretch.reg < kCfa) conventions_[function].insert(stretch.reg);
      }
    }
  }

  Judgement run() {
    for (const auto& [address, visited] : evidence_.visited()) {
      ++judgement_.addresses;
      if (!visited.has_truth) {
        remark(Kind::no_truth, address, "");
        continue;
      }
      judge_proof(address, visited);
      judge_table(address, visited);
    }
    for (const auto& [function, finding] : evidence_.claims().findings) {
      if (finding.verdict == "wrong") judge_alarm(finding);
    }
    return std::move(judgement_);
  }

 private:
  // In OCaml's code no function keeps a register, though one may happen to hand it back unchanged.
  void find_registers_never_kept() {
    constexpr size_t kFewestFunctions = 50;
    for (const Register reg : binary_.arch().callee_saved) {
      const size_t changers = std::ranges::count_if(
          conventions_, [&](const auto& function) { return function.second.contains(reg); });
      if (changers >= kFewestFunctions) never_kept_.insert(reg);
    }
  }

  Address function_at(Address address) const {
    constexpr Address kPageSize = 4096;
    if (const std::optional<Extent> extent = evidence_.entry_at(address))
      return extent->entry->range.begin;
    const Symbol* symbol = binary_.function_at(address);
    return symbol != nullptr ? symbol->range.begin : address / kPageSize * kPageSize;
  }

  void remark(Kind kind, Address address, std::string text) {
    judgement_.remarks.push_back({kind, function_at(address), address, std::move(text)});
  }

  // No rule can be right for a register that its function hands back changed.
  const Record::Mistake* mistake_in(const Record& record, Address address) {
    if (record.mistakes.empty()) return nullptr;
    const RegisterSet excused = conventions_[function_at(address)] | never_kept_;
    const Record::Mistake* worst = nullptr;
    for (const Record::Mistake& mistake : record.mistakes) {
      if (!excused.contains(mistake.reg) && (worst == nullptr || mistake.reg > worst->reg))
        worst = &mistake;
    }
    return worst;
  }

  bool is_about(const Finding& finding, size_t source) const {
    return finding.source.empty() || finding.source == name_of(binary_.sources()[source]->kind());
  }

  // Sources that describe the same code may share one verdict.
  bool is_proved(Address address) const {
    for (size_t source = 0; source < binary_.sources().size(); ++source) {
      const std::optional<Extent> extent = evidence_.entry_at(address, source);
      if (!extent) continue;
      const auto [first, last] =
          evidence_.claims().findings.equal_range(extent->entry->range.begin);
      for (const auto& [function, finding] : std::ranges::subrange(first, last)) {
        if (finding.verdict == "wrong" || finding.verdict == "unproven") return false;
      }
    }
    return true;
  }

  void judge_proof(Address address, const Visited& visited) {
    for (const Record& record : visited.stated) {
      const Record::Mistake* mistake = mistake_in(record, address);
      if (mistake != nullptr && is_proved(address))
        return remark(Kind::false_proof, address, mistake->text);
    }
  }

  void judge_table(Address address, const Visited& visited) {
    const auto is_sound = [&](const Record& stated) {
      return (stated.outcome.wrong & kFrameRules).empty();
    };
    if (const Record::Mistake* mistake = mistake_in(visited.table, address)) {
      remark(visited.is_repaired ? Kind::wrong_repair : Kind::unrepaired, address, mistake->text);
    } else if (const Record::Mistake* misstep = mistake_in(visited.step, address)) {
      remark(Kind::wrong_step, address, misstep->text);
    } else if (visited.lost_rule && std::ranges::all_of(visited.stated, is_sound)) {
      remark(Kind::lost_row, address, "");
    } else if (visited.lacks_rule) {
      remark(Kind::uncovered, address, "");
    } else if (!(kFrameRules - visited.table.outcome.right).empty()) {
      remark(Kind::no_truth, address, "");
    } else {
      ++judgement_.covered;
      if (visited.is_repaired) ++judgement_.repaired;
    }
  }

  // How the rows that a finding is about fared in a stretch, and the first address that ran there.
  std::pair<Outcome, Address> outcome_in(const Finding& finding, Range range) const {
    Outcome outcome;
    std::optional<Address> first;
    const auto& visited = evidence_.visited();
    for (auto at = visited.lower_bound(range.begin); at != visited.lower_bound(range.end); ++at) {
      if (!at->second.has_truth) continue;
      if (!first) first = at->first;
      for (size_t source = 0; source < at->second.stated.size(); ++source) {
        if (is_about(finding, source)) outcome |= at->second.stated[source].outcome;
      }
    }
    return {outcome, first.value_or(range.begin)};
  }

  // A finding may be about a path that no trace took, so it stands if anything in it was wrong.
  void judge_alarm(const Finding& finding) {
    for (const Finding::Stretch& stretch : finding.stretches) {
      if (outcome_in(finding, stretch.range).first.wrong.empty()) continue;
      ++judgement_.confirmed;
      return;
    }
    const auto [range, reg] = finding.stretches[0];
    const auto [outcome, address] = outcome_in(finding, range);
    if (reg == kNoRegister || !(outcome.right - outcome.by_chance - outcome.untested).contains(reg))
      return;
    remark(Kind::false_alarm, address,
           fmt::format("{} is as stated, but the finding for {:#x}-{:#x} says {}",
                       reg == kPc ? "ra" : binary_.arch().name_of(reg), range.begin, range.end,
                       finding.actual.empty() ? finding.cause : finding.actual));
  }

  const Evidence& evidence_;
  const Binary& binary_;
  std::unordered_map<Address, RegisterSet> conventions_;  // by function
  RegisterSet never_kept_;
  Judgement judgement_;
};

}  // namespace

Judgement judge(const Evidence& evidence) { return Judge(evidence).run(); }

}  // namespace unspool::oracle
