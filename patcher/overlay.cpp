#include "patcher/overlay.h"

namespace unspool {

void add_step(std::vector<CfiStep>& steps, Address address, CfiRules rules) {
  if (steps.empty() || steps.back().rules != rules) steps.push_back({address, std::move(rules)});
}

std::optional<SigningKey> key_needed_by(const Row& row) {
  if (!row.signed_ra || row.key == SigningKey::any) return std::nullopt;
  return row.key;
}

Overlay::Overlay(const Arch& arch, SectionPlan& section) : arch_(arch), section_(section) {
  if (section.source == nullptr) return;
  section.records = section.source->records();
  const std::array<const RowSource*, 1> sources{section.source};
  extents_.emplace(sources);
}

void Overlay::for_each_draft(Range range, FunctionRef<void(Draft&, Range part)> visit) {
  if (!extents_) return;
  for (size_t i = extents_->first_ending_after(range.begin); i < extents_->size(); ++i) {
    const Extent extent = (*extents_)[i];
    if (extent.range.begin >= range.end) break;
    const uint64_t offset = extent.entry->offset;
    auto draft = drafts_.find(offset);
    if (draft == drafts_.end()) {
      const CfiRecord& record = *std::ranges::lower_bound(
          section_.records, offset, {}, [](const CfiRecord& each) { return each.place.begin; });
      const auto decode = [&] {
        if (record.code != extent.entry->range) fail("it runs past the end of the code");
        return decode_fde(*section_.source, record);
      };
      const std::string context = fmt::format("corrupt FDE at {}+{:#x}", section_.name(), offset);
      draft = drafts_.emplace(offset, Draft{&record, in_context(context, decode)}).first;
      draft->second.done = record.code.begin;
    }
    visit(draft->second, extent.range.clipped_to(range));
  }
}

bool Overlay::accepts(Range range, const Row& row) {
  const std::optional<SigningKey> key = key_needed_by(row);
  bool accepted = true;
  for_each_draft(range, [&](const Draft& draft, Range /*part*/) {
    const Cie& cie = *draft.record->cie;
    accepted = accepted && can_express(arch_, row, cie.return_column) &&
               row.signal_frame == cie.initial.row.signal_frame &&
               (!key || !draft.key || key == draft.key);
  });
  return accepted;
}

void Overlay::lay(Range range, const Row& row) {
  for_each_draft(range, [&](Draft& draft, Range part) {
    if (!draft.key) draft.key = key_needed_by(row);
    extend(draft, part.begin, nullptr);
    extend(draft, part.end, &row);
  });
}

// With the stated rules, and `row` over them if there is one.
void Overlay::extend(Draft& draft, Address end, const Row* row) const {
  if (draft.done >= end) return;
  const std::vector<CfiStep>& stated = draft.stated.steps;
  auto step = std::ranges::upper_bound(stated, draft.done, {}, &CfiStep::address) - 1;
  for (; step != stated.end() && step->address < end; ++step) {
    CfiRules rules = step->rules;
    if (row != nullptr) express(arch_, *row, draft.stated.basis.return_column, rules);
    add_step(draft.steps, std::max(step->address, draft.done), std::move(rules));
  }
  draft.done = end;
}

void Overlay::finish() {
  for (auto& [offset, draft] : drafts_) {
    const CfiRecord& record = *draft.record;
    const Row& stated = record.cie->initial.row;
    extend(draft, record.code.end, nullptr);
    const bool had_key_b = stated.key == SigningKey::b;
    const bool has_key_b = draft.key ? draft.key == SigningKey::b : had_key_b;
    if (draft.steps == draft.stated.steps && has_key_b == had_key_b) continue;
    section_.fdes.push_back({record.code, std::move(draft.stated.basis), std::move(draft.steps),
                             stated.signal_frame, has_key_b, &record});
  }
}

}  // namespace unspool
