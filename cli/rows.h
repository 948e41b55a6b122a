// Rows as lookup and dump print them.
#pragma once

#include <set>

#include "cli/inputs.h"

namespace unspool::cli {

// A sidecar, or a binary of which only as much is compiled as is asked for.
class RowInput {
 public:
  RowInput(std::string path, const TableOptions& options);

  const Binary* binary() const { return binary_ ? &*binary_ : nullptr; }

  // A table that is right within `scope`. It lasts until the next call. Prints each warning once.
  const Sidecar& table_for(Range scope);
  bool has_whole_table() const { return is_whole_; }

 private:
  std::string path_;
  CompileOptions options_;
  std::optional<Binary> binary_;
  std::optional<Sidecar> table_;
  bool is_whole_ = false;
  unsigned parts_compiled_ = 0;
  std::set<std::string> warned_;
};

// A table has millions of rows but few opcodes, so each opcode is put into words once.
class RowPrinter {
 public:
  RowPrinter(const Sidecar& sidecar, bool json);

  void print_address(Address address);
  void print_range(Range range, uint32_t opcode);
  void flush();

 private:
  void finish_line(uint32_t opcode);

  const Sidecar& sidecar_;
  bool json_;
  std::vector<std::string> descriptions_;
  std::string buffer_;
};

}  // namespace unspool::cli
