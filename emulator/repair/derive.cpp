// Rows from states. A replay of the function derives a row at each instruction that needs one.
#include "emulator/repair/derive.h"

#include "emulator/flow/bad_guesses.h"

namespace unspool {
namespace {

class Deriver final : public Observer {
 public:
  Deriver(const Arch& arch, bool trusts_sp, RegisterSet written,
          FunctionRef<bool(const Node&)> is_wanted, std::vector<DerivedRange>& derived)
      : arch_(arch),
        trusts_sp_(trusts_sp),
        written_(written),
        is_wanted_(is_wanted),
        derived_(derived) {}

  void before(const Node& node, State& state) override {
    if (!node.calls_out() && node->flow != Flow::undecodable) add(node, state);
  }

  // What survives the call is right before it too.
  void during_call(const Node& node, State& state) override { add(node, state); }

 private:
  void add(const Node& node, const State& state) {
    if (!is_wanted_(node)) return;
    DerivedRow row = derive_row(arch_, state, trusts_sp_);
    // A register may be pushed only to make room, and a callee then writes over its slot.
    std::erase_if(row.saved, [&](const auto& rule) {
      return !written_.contains(rule.first) && state[rule.first] == Value::entry(rule.first);
    });
    if (!derived_.empty() && derived_.back().range.end == node.address &&
        derived_.back().row == row) {
      derived_.back().range.end = node.end();
    } else {
      derived_.push_back({{node.address, node.end()}, row, node.mode});
    }
  }

  const Arch& arch_;
  bool trusts_sp_;
  RegisterSet written_;
  FunctionRef<bool(const Node&)> is_wanted_;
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
  Deriver deriver(image.arch, !fixed_point.doubts_sp(), written, is_wanted, function.derived);
  fixed_point.solver().replay(deriver);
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

std::vector<DerivedRange> reconcile(std::vector<DerivedRange> derived) {
  std::ranges::stable_sort(derived, {}, [](const DerivedRange& each) { return each.range.begin; });
  std::vector<DerivedRange> result;
  std::vector<const DerivedRange*> active;
  Address at = 0;
  for (auto next = derived.begin(); next != derived.end() || !active.empty();) {
    if (active.empty()) at = next->range.begin;
    for (; next != derived.end() && next->range.begin == at; ++next) active.push_back(&*next);
    DerivedRange part{{at, next == derived.end() ? kEveryAddress.end : next->range.begin},
                      active[0]->row,
                      active[0]->mode};
    for (const DerivedRange* each : active) {
      part.range.end = std::min(part.range.end, each->range.end);
      if (each->row != part.row) part.row = common_part(std::move(part.row), each->row);
    }
    at = part.range.end;
    std::erase_if(active, [&](const DerivedRange* each) { return each->range.end <= at; });
    result.push_back(std::move(part));
  }
  return result;
}

}  // namespace unspool
