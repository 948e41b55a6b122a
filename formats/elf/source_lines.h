#pragma once

#include <map>

#include "formats/elf/binary.h"

namespace llvm {
class DWARFUnit;
}

namespace unspool {

class DwarfContext;
class InlineIndex;

struct SourceLine {
  std::string file;
  uint32_t line;

  bool operator==(const SourceLine&) const = default;
};

// A function that the compiler merged into its caller.
struct Inlining {
  std::string_view function;  // mangled if it can be; empty if the file with its name is missing
  std::optional<SourceLine> call;
};

// One source file, as it was given to a compiler or an assembler.
struct SourceUnit {
  std::string name;      // as on the command line
  std::string path;      // with the directory that the command ran in
  std::string producer;  // "GNU C17 12.2.0 -O2"
  bool is_assembly;
};

// The debug information of a binary or its debug file. Each method gives nothing where there is
// none, or it is damaged. Not for sharing between threads.
class SourceLines {
 public:
  // `search` is for the files that the debug information itself names.
  explicit SourceLines(const Binary& binary, DebugSearch search = {});
  ~SourceLines();

  std::optional<SourceLine> at(Address address);
  // Innermost first. To say where each call is takes the unit's whole table of lines.
  std::vector<Inlining> inlined_at(Address address, bool with_lines = true);
  std::optional<SourceUnit> unit_at(Address address);

  // A function's code, cut wherever its line or the calls that it lies in may change.
  std::vector<Range> stretches_in(Range function);

 private:
  DwarfContext* context();
  InlineIndex* inlines_of(llvm::DWARFUnit& unit);  // null if its entries are damaged

  const Binary& binary_;
  DebugSearch search_;
  const ElfFile* holder_ = nullptr;
  std::unique_ptr<DwarfContext> context_;                        // made on first use
  std::map<const void*, std::unique_ptr<InlineIndex>> inlines_;  // by unit
};

}  // namespace unspool
