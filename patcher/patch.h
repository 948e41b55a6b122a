// Writing repaired rows back, in the formats that other unwinders read.
#pragma once

#include "formats/elf/binary.h"

namespace unspool {

// A function that still has wrong rows, or code without any.
struct Left {
  Address address;  // the first that does
  bool is_wrong;
  std::string function{};  // empty without a symbol
  std::string member{};    // in an archive
  std::string section{};   // in an object, where `address` is an offset in it
};

struct SframeCounts {
  uint64_t rows = 0;
  uint64_t omitted_rows = 0;  // that the format cannot hold
};

struct Patched {
  std::optional<std::vector<uint8_t>> contents{};  // none if there was nothing to change
  uint64_t repaired_functions = 0;                 // that had an FDE
  uint64_t added_functions = 0;
  std::vector<Left> left{};
  std::optional<SframeCounts> sframe{};
  std::vector<std::string> warnings{};
};

// The file again, with repaired rows. The result has been read back and compared with what was
// meant. Throws for a file that a change would break.
Patched patch(const Binary& binary, bool adds_sframe);

// A separate debug file for `binary`, with all that its own has, and a repaired .debug_frame.
Patched make_debug_file(const Binary& binary);

}  // namespace unspool
