// Addresses as users type them.
#pragma once

#include <unordered_map>

#include "cli/command.h"
#include "formats/elf/symbol_finder.h"

namespace unspool::cli {

// Hexadecimal, with or without "0x", or "symbol" or "symbol+offset" if there is a `binary`.
class AddressParser {
 public:
  explicit AddressParser(const Binary* binary) {
    if (binary != nullptr) symbols_.emplace(*binary);
  }
  Address parse(std::string_view text);

 private:
  std::optional<SymbolFinder> symbols_;
  std::unordered_map<std::string, Address> known_symbols_;
};

// Visits `arguments`, or each line of standard input if there are none. A bad one is reported, and
// does not stop the rest. `before_waiting` lets a program on the other end of a pipe get answers.
Exit for_each_address(const std::vector<std::string>& arguments, const Binary* binary,
                      FunctionRef<void(Address)> visit, FunctionRef<void()> before_waiting);

}  // namespace unspool::cli
