// What the assembler makes of the sources: where each gap between statements, and each CFI
// directive, ends up in the code. A gap in a macro is there once for each use.
#pragma once

#include "fix/plan/step.h"
#include "fix/source/sources.h"
#include "formats/elf/binary.h"

namespace unspool {

// A gap of one of the editable files.
struct Site {
  SourceText* file;
  Gap gap;
  const Statement* before;  // both may be null
  const Statement* after;
  bool is_intel_syntax = false;
  uint32_t uses = 0;  // by all the sources
};

// Those of several sources, which may include the same files. It lasts until a file is edited.
struct SiteTable {
  struct Parsed : ParsedSource {
    uint32_t first_site;  // that of its first gap
  };
  std::map<const SourceText*, Parsed> files;
  std::vector<Site> sites;
};

// How a project spells a directive through the preprocessor, as glibc's cfi_offset(r, n).
struct Wrapper {
  std::string name;
  bool takes_parentheses;
};

struct Event {
  static constexpr uint32_t kNoSite = ~0U;

  Address address;
  uint32_t order;  // in which the assembler met it
  bool is_directive;

  // Of a gap. Of a directive, the gap after its statement, if that holds nothing else.
  uint32_t site = kNoSite;
  std::vector<Step> steps{};

  bool has(Step::Kind kind) const { return std::ranges::count(steps, kind, &Step::kind) > 0; }
  bool changes(Register column) const {
    return std::ranges::count(steps, column, &Step::column) > 0;
  }
};

// Of one source.
struct Trace {
  const std::vector<Site>& sites;
  std::map<const SourceText*, const ParsedSource*> files{};
  std::vector<Event> events{};  // by address, then in order
  bool has_directives = false;
  std::map<std::string_view, Wrapper> wrappers{};  // by directive

  std::span<const Event> between(Address first, Address last) const;
};

// `object` is what the sources assemble to, and gives the addresses.
Trace trace_sources(Assembler& assembler, const Binary& object, SiteTable& table);

// Whether the two were assembled from the same instructions.
bool has_same_code(const Binary& object, const Binary& other);

}  // namespace unspool
