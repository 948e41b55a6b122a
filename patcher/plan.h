// Which FDEs to write, whatever kind of file they go into.
#pragma once

#include "formats/write/cfi_section.h"
#include "patcher/patch.h"

namespace unspool {

enum class Destination : uint8_t { same_file, debug_file };

// The changes to .eh_frame or to .debug_frame.
struct SectionPlan {
  Source kind;
  const CfiSource* source = nullptr;        // null if the section is new
  std::unique_ptr<RowSource> own_source{};  // that source, if it is not one of the program's
  std::vector<CfiRecord> records{};
  std::vector<NewFde> fdes{};

  std::string name() const { return fmt::format(".{}", name_of(kind)); }
  OldCfi old() const { return {kind, source == nullptr ? Bytes() : source->contents(), records}; }
  std::vector<const NewFde*> all_fdes() const;
};

// What a row that was written has to be when it is read back.
struct WrittenRow {
  Range range;
  uint64_t digest;
};

uint64_t digest_of(const Arch& arch, const Row& row);

struct Plan {
  SectionPlan eh_frame{Source::eh_frame};
  SectionPlan debug_frame{Source::debug_frame};
  std::vector<WrittenRow> written;  // by address
  std::vector<Range> still_wrong;   // sorted and disjoint
  Patched summary;                  // without contents

  bool is_empty() const { return eh_frame.fdes.empty() && debug_frame.fdes.empty(); }
};

Plan plan_repairs(const Binary& binary, Destination destination);

const RowSource* find_source(const Program& program, Source kind);

}  // namespace unspool
