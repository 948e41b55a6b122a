#pragma once

#include <set>

#include "cli/inputs.h"

namespace unspool::cli {

// A sidecar, or a binary of which only as much is compiled as is asked for.
class RowInput {
 public:
  RowInput(std::string path, const TableOptions& options);

  const Binary* binary() const { return binary_ ? &*binary_ : nullptr; }
  const LinkedObjects* objects() const { return binary_ ? binary_->objects() : nullptr; }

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

}  // namespace unspool::cli
