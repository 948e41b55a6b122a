#pragma once

#include "formats/elf/binary.h"

namespace unspool {

class DwarfContext;

struct SourceLine {
  std::string file;
  uint32_t line;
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
  explicit SourceLines(const Binary& binary);
  ~SourceLines();

  std::optional<SourceLine> at(Address address);
  std::optional<SourceUnit> unit_at(Address address);

 private:
  DwarfContext* context();

  const ElfFile* holder_ = nullptr;
  std::unique_ptr<DwarfContext> context_;  // made on first use
};

}  // namespace unspool
