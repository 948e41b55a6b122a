// Repaired rows, laid over the FDEs that a section has.
#pragma once

#include <map>

#include "formats/entry_map.h"
#include "formats/write/cfi_instructions.h"
#include "patcher/plan.h"

namespace unspool {

// An FDE is taken apart when the first row falls in it. A row changes the rules that it speaks of,
// in its range, and the FDE keeps everything else.
class Overlay {
 public:
  // `section` outlives this, and may have no source.
  Overlay(const Arch& arch, SectionPlan& section);

  // Whether each FDE in the range could say the row.
  bool accepts(Range range, const Row& row);

  // Rows come in order of address.
  void lay(Range range, const Row& row);

  // Adds the FDEs that have changed to the section's plan.
  void finish();

 private:
  struct Draft {
    const CfiRecord* record;
    DecodedFde stated;
    std::optional<SigningKey> key{};  // that the new rows need
    std::vector<CfiStep> steps{};
    Address done = 0;  // where `steps` have reached
  };

  void for_each_draft(Range range, FunctionRef<void(Draft&, Range part)> visit);
  void extend(Draft& draft, Address end, const Row* row) const;

  const Arch& arch_;
  SectionPlan& section_;
  std::optional<EntryMap> extents_;
  std::map<uint64_t, Draft> drafts_;  // by the offset of the FDE
};

// Appends a step, unless the last one has the same rules.
void add_step(std::vector<CfiStep>& steps, Address address, CfiRules rules);

// The key that a CIE has to name for this row, if any.
std::optional<SigningKey> key_needed_by(const Row& row);

}  // namespace unspool
