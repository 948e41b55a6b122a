// Rows from states. A replay of the function derives a row at each instruction that needs one.
#include "emulator/repair/derive.h"

#include "emulator/flow/bad_guesses.h"

namespace unspool {
namespace {

class Deriver final : public Observer {
 public:
  Deriver(const Arch& arch, bool trusts_sp, RegisterSet written,
          FunctionRef<bool(const Node&)> is_wanted, RowPool& pool,
          std::vector<DerivedRange>& derived)
      : arch_(arch),
        trusts_sp_(trusts_sp),
        written_(written),
        is_wanted_(is_wanted),
        pool_(pool),
        derived_(derived) {}

  void before(const Node& node, State& state) override {
    if (!node.calls_out() && node->flow != Flow::undecodable) add(node, state);
  }

  // What survives the call is right before it too.
  void during_call(const Node& node, State& state) override { add(node, state); }

 private:
  // Most instructions only move data about.
  bool has_changed(const State& state) const {
    for (size_t reg = 0; reg < arch_.registers.size(); ++reg) {
      if (state[reg] != latest_[reg] && (state[reg].helps_unwind() || latest_[reg].helps_unwind()))
        return true;
    }
    return !std::ranges::equal(state.slots(), latest_.slots());
  }

  void add(const Node& node, const State& state) {
    if (!is_wanted_(node)) return;
    const bool goes_on = !derived_.empty() && derived_.back().range.end == node.address;
    if (goes_on && !has_changed(state)) {
      derived_.back().range.end = node.end();
      return;
    }
    DerivedRow row = derive_row(arch_, state, trusts_sp_);
    // A register may be pushed only to make room, and a callee then writes over its slot.
    std::erase_if(row.saved, [&](const auto& rule) {
      return !written_.contains(rule.first) && state[rule.first] == Value::entry(rule.first);
    });
    latest_ = state;
    if (goes_on && *derived_.back().row == row) {
      derived_.back().range.end = node.end();
    } else {
      derived_.push_back({{node.address, node.end()}, pool_.share(row), node.mode});
    }
  }

  const Arch& arch_;
  bool trusts_sp_;
  RegisterSet written_;
  FunctionRef<bool(const Node&)> is_wanted_;
  State latest_;  // from which the last row was derived
  RowPool& pool_;
  std::vector<DerivedRange>& derived_;
};

void derive(Derive which, FixedPoint& fixed_point, Function& function, bool is_sound) {
  if (!fixed_point.is_complete()) return;
  const Image& image = fixed_point.work().image;
  StatedRows& rows = fixed_point.work().rows;
  const std::vector<Range> wrong = wrong_ranges(image, function.findings);
  const auto has_row = [&](Address address) {
    const RangedRow* stated = rows.at(address);
    return stated != nullptr && !stated->row.calls_only;
  };
  const auto is_described = [&](Range range) {
    return has_row(range.begin) && image.region_at(range.begin).range.end >= range.end;
  };
  if (which == Derive::repairs && wrong.empty() &&
      std::ranges::all_of(function.reached, is_described))
    return;

  // Where nothing was stated, only a function whose every return adds up is believed.
  const std::vector<bool> is_sure = blocks_beyond_doubt(fixed_point.graph(), fixed_point.endings());
  const auto is_wanted = [&](const Node& node) {
    return which == Derive::everything || holds(wrong, node.address) ||
           (is_sound && is_sure[node.block] && !has_row(node.address));
  };
  RegisterSet written;
  for (const Node& node : fixed_point.graph().nodes()) written |= written_by(node);
  const std::shared_ptr<RowPool>& pool = fixed_point.work().derived_rows;
  std::vector<DerivedRange> derived;
  Deriver deriver(image.arch, !fixed_point.doubts_sp(), written, is_wanted, *pool, derived);
  fixed_point.solver().replay(deriver);
  function.derived = {pool, derived};
}

DerivedRow common_part(DerivedRow a, const DerivedRow& b) {
  if (a.cfa != b.cfa || a.ra != b.ra || a.signed_ra != b.signed_ra) return {};
  for (const auto& [reg, location] : b.saved) {
    if (a.rule_for(reg) == Location()) a.saved.emplace_back(reg, Location());
  }
  for (auto& [reg, location] : a.saved) {
    if (location != b.rule_for(reg)) location = Location::undefined();
  }
  return a;
}

}  // namespace

CheckPlan deriving(Derive which, CheckPlan plan) {
  plan.use_states = std::bind_front(derive, which);
  return plan;
}

std::vector<Range> wrong_ranges(const Image& image, std::span<const Finding> findings) {
  std::vector<Range> wrong;
  for (const Finding& finding : findings) {
    if (finding.is_wrong_rule()) wrong.push_back(finding.range);
  }
  image.join_ranges(wrong);
  return wrong;
}

bool switches_go_stack(const Image& image, const Finding& finding) {
  return finding.cause == Cause::stack_switch && !image.follows_c_abi(finding.range.begin);
}

DerivedRanges reconcile(DerivedRanges derived) {
  std::ranges::sort(derived, {}, &DerivedRange::range);
  DerivedRanges result;
  RowPool pool;
  std::vector<DerivedRange> active;
  for (Address at = 0; !derived.empty() || !active.empty();) {
    if (active.empty()) at = derived.front().range.begin;
    for (; !derived.empty() && derived.front().range.begin == at; derived.pop_front())
      active.push_back(std::move(derived.front()));
    DerivedRange part = active[0];
    part.range = {at, derived.empty() ? kEveryAddress.end : derived.front().range.begin};
    for (const DerivedRange& each : active) {
      part.range.end = std::min(part.range.end, each.range.end);
      if (*each.row != *part.row) part.row = pool.share(common_part(*part.row, *each.row));
    }
    at = part.range.end;
    std::erase_if(active, [&](const DerivedRange& each) { return each.range.end <= at; });
    result.push_back(std::move(part));
  }
  return result;
}

}  // namespace unspool
