// Giving an assembly source right CFI.
#pragma once

#include "base/address.h"
#include "emulator/check/check.h"
#include "fix/source/sources.h"

namespace unspool {

// A function that is not proved, even with the edits; or one that is, but deserves a word.
struct Leftover {
  enum class Reason : uint8_t {
    nasm,
    not_assembly,         // compiled code, whose faults are most likely in inline assembly
    not_from_directives,  // its FDE is written as data
    exidx,
    no_gap,
    macro_conflict,
    no_rule,
    not_followed,  // how it is entered, or where it goes, is not known
    unproven,      // see `cause`
    still_wrong,   // no edit was found that the check accepts
    skipped,       // it is proved, but lines that a condition left out move the stack pointer
    unsaved,       // it is proved, but changes callee-saved registers; see `detail`
  };
  Reason reason;
  std::string function;
  std::string file{};  // with `line`, where the trouble starts, before any edit
  uint32_t line = 0;
  Cause cause = Cause::wrong_value;
  std::string detail{};
};

struct FixJob {
  std::string source;
  AssembleCommand command;
};

struct FixReport {
  std::string source;
  std::string error{};  // why nothing could be done, such as that it does not assemble
  uint64_t functions = 0;
  uint64_t fixed = 0;  // were not proved, and now are
  std::vector<Leftover> left{};
  std::vector<Leftover> remarks{};
};

// Edits the sources, and the editable files that they include, in memory. Each result has been
// assembled to the same code as before, and checked.
std::vector<FixReport> fix_sources(Sources& sources, std::span<const FixJob> jobs);

}  // namespace unspool
