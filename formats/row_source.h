#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "arch/row.h"
#include "base/bytes.h"
#include "base/parallel.h"

namespace unspool {

// One FDE, exidx entry or Go function.
struct Entry {
  Range range;
  uint64_t offset;  // where its source keeps it
};

// An entry that is too damaged to say what code it describes.
struct Damage {
  Address address;  // zero if even its start is unknown
  std::string reason;
};

inline std::string describe_corrupt_entry(Source source, Address begin, const Error& cause) {
  return fmt::format("corrupt {} entry for the function at {:#x}: {}", name_of(source), begin,
                     cause.what());
}

// The row holds for the range, and is valid only during the call.
using RowSink = FunctionRef<void(Range, const Row&)>;

// A table of rows in some outside format. Every method may be called from any thread.
class RowSource {
 public:
  virtual ~RowSource() = default;

  Source kind() const { return kind_; }
  Bytes contents() const { return contents_; }

  // Those that start in code, by address. They may overlap.
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Damage>& damage() const { return damage_; }

  // Where entries of no length stand. Compilers leave them as targets for impossible jumps.
  const std::vector<Address>& empty_entries() const { return empty_entries_; }

  // Streams rows that cover the entry, in order. Throws if the entry is corrupt.
  virtual void read_rows(const Entry& entry, RowSink sink) const = 0;

  // Where the entry's exception-handling data is.
  virtual std::optional<Address> find_lsda(const Entry& /*entry*/) const { return std::nullopt; }

  // Whether the code keeps the architecture's callee-saved registers. Go has none.
  virtual bool follows_c_abi() const { return true; }

 protected:
  explicit RowSource(Source kind) : kind_(kind) {}

  Source kind_;
  Bytes contents_;
  std::vector<Entry> entries_;
  std::vector<Damage> damage_;
  std::vector<Address> empty_entries_;
};

}  // namespace unspool
