#include "fix/plan/rules.h"

namespace unspool {

void Rules::apply(const Step& step, bool is_ours) {
  using Kind = Step::Kind;
  Location rule = step.location;
  switch (step.kind) {
    case Kind::start:
    case Kind::end: return;
    case Kind::remember_state:
      remembered = std::make_shared<Rules>(*this);
      ++depth;
      return;
    case Kind::restore_state:
      if (const auto earlier = remembered) *this = *earlier;
      follows_restore_state = true;
      return;
    case Kind::negate_ra_state: row.signed_ra = !row.signed_ra; return;
    case Kind::cfa: break;
    case Kind::cfa_register: rule = Location::value(rule.base, row.cfa.offset); break;
    case Kind::cfa_offset: rule = Location::value(row.cfa.base, rule.offset); break;
    case Kind::adjust_cfa_offset:
      rule = Location::value(row.cfa.base, int64_t{row.cfa.offset} + rule.offset);
      break;
    case Kind::rule: break;
    case Kind::relative_rule:
      rule = Location::memory(kCfa, int64_t{rule.offset} - row.cfa.offset);
      break;
  }
  const bool keeps_offset = rule.offset == row.cfa.offset || step.kind == Kind::adjust_cfa_offset;
  if (step.column == kCfa) {
    follows_restore_state &= keeps_offset;
    row.cfa = rule;
  } else if (step.column == kPc) {
    row.ra = rule;
  } else {
    row.set(step.column, rule);
  }
  ours.erase(step.column);
  if (is_ours) ours.insert(step.column);
}

}  // namespace unspool
