// The kernel's list of its symbols: lines of "ADDRESS TYPE name", and "[module]" after a module's.
//
// It has megabytes, and a profile needs a few hundred lines. The kernel's own come first and in
// order, so the text is searched as it is. Those of modules follow in no order.
#pragma once

#include <optional>

#include "base/address.h"
#include "base/file.h"

namespace unspool {

class Kallsyms {
 public:
  struct Symbol {
    Address address;
    std::string_view name;
    std::string_view module;  // empty for the kernel's own
    bool is_code;
  };

  // Of the file just as the kernel wrote it.
  explicit Kallsyms(const File& file);

  // Of one that may have been edited. Skips the lines that it cannot read.
  static Kallsyms of_any_order(const File& file);

  bool empty() const;  // also if the kernel hid the addresses
  std::optional<Symbol> function_at(Address address);
  std::optional<Address> address_of(std::string_view name) const;  // of one of the kernel's own

 private:
  File own_;
  File modules_;
  std::optional<File> sorted_modules_;  // made on first use
};

}  // namespace unspool
