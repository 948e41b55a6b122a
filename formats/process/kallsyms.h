// The kernel's list of its symbols: lines of "ADDRESS TYPE name", and "[module]" after a module's.
#pragma once

#include <optional>
#include <vector>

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

  // Skips lines that it cannot read, and those whose address the kernel hid.
  explicit Kallsyms(File file);

  bool empty() const { return symbols_.empty(); }
  const Symbol* function_at(Address address) const;
  std::optional<Address> address_of(std::string_view name) const;

 private:
  File file_;
  std::vector<Symbol> symbols_;  // by address
};

}  // namespace unspool
