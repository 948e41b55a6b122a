#include "compiler/on_demand.h"

#include "compiler/padding.h"

namespace unspool {

OpcodesOnDemand::OpcodesOnDemand(const Program& program, const CompileOptions& options)
    : program_(program),
      extents_(program.sources()),
      tracked_(tracked_in(program, options)),
      numbers_(program.arch(), tracked_) {}

std::span<const OpcodesOnDemand::Change> OpcodesOnDemand::changes_in(const Extent& extent) {
  const auto [known, is_new] = places_.try_emplace(extent.entry, changes_.size(), 0);
  auto& [first, count] = known->second;
  if (is_new) {
    try {
      extent.source->read_rows(*extent.entry, [&](Range range, const Row& row) {
        changes_.push_back({range.begin, numbers_.of(row)});
      });
    } catch (const Error&) {
      changes_.resize(first);
      changes_.push_back({extent.entry->range.begin, numbers_.of_corrupt(extent.source->kind())});
    }
    count = changes_.size() - first;
  }
  return std::span(changes_).subspan(first, count);
}

uint32_t OpcodesOnDemand::opcode_at(Address address) {
  size_t index = extents_.first_ending_after(address);
  if (index == extents_.size()) return 0;
  if (extents_[index].range.begin > address) {
    // A row runs on over padding.
    if (index == 0 || !PaddingFinder(program_).find(extents_, index - 1, 1)[0]) return 0;
    address = extents_[--index].range.end - 1;
  }
  const std::span<const Change> changes = changes_in(extents_[index]);
  const auto next = std::ranges::upper_bound(changes, address, {}, &Change::address);
  return next == changes.begin() ? 0 : next[-1].opcode;
}

const Sidecar& OpcodesOnDemand::table_for(Address address) {
  const uint32_t opcode = opcode_at(address);
  if (const auto known = tables_.find(opcode); known != tables_.end()) return known->second;
  const Lowered lowered = Lowered::from_words(numbers_.opcodes[opcode]);
  return tables_.emplace(opcode, compile_opcode(program_, tracked_, lowered)).first->second;
}

}  // namespace unspool
