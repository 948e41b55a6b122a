#pragma once

#include "formats/elf/binary.h"

namespace unspool {

struct SourceLine {
  std::string file;
  uint32_t line;
};

// The line tables of a binary or its debug file. Not for sharing between threads.
class SourceLines {
 public:
  explicit SourceLines(const Binary& binary);
  ~SourceLines();

  // Nothing where there is no debug information, or it is damaged.
  std::optional<SourceLine> at(Address address);

 private:
  struct Tables;
  const ElfFile* holder_ = nullptr;
  std::unique_ptr<Tables> tables_;
};

}  // namespace unspool
