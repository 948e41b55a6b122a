// Writing SFrame, version 3.
#pragma once

#include "arch/arch.h"
#include "formats/write/fixup.h"

namespace unspool {

class SframeWriter {
 public:
  // The architecture must have an SFrame ABI.
  explicit SframeWriter(const Arch& arch) : arch_(arch) {}

  // Rows come in order of address. Returns false, and leaves a gap, if the format cannot hold it.
  bool add(Range range, const Row& row);

  // The next row is another function's.
  void end_function();

  // A linker sorts the functions of an object.
  Table finish(bool is_sorted);

 private:
  struct Rules {
    Location cfa;
    Location ra;
    Location fp;
    bool signed_ra;

    bool operator==(const Rules&) const = default;
  };
  struct Function {
    Range code;
    uint32_t rows_offset;
  };

  int8_t fixed_ra_offset() const;
  std::optional<std::vector<int64_t>> default_words(const Rules& rules) const;
  std::optional<std::vector<int64_t>> flexible_words(const Rules& rules) const;
  void write_row(const Rules& rules, bool is_flexible);

  const Arch& arch_;
  std::vector<Function> functions_;
  std::vector<uint8_t> rows_;
  uint32_t row_count_ = 0;

  // The function that has not been written yet.
  Range code_;
  uint8_t info_ = 0;
  std::vector<std::pair<Address, Rules>> pending_;
};

}  // namespace unspool
