// Addresses as people type them, or paste them from gdb, objdump and crash logs.
#pragma once

#include <unordered_map>

#include "formats/elf/symbol_finder.h"

namespace unspool::cli {

class AddressParser {
 public:
  // `binary` is null if the file at `path` is a sidecar.
  AddressParser(std::string path, const Binary* binary);

  // Throws if `text` names no address in this file.
  Address parse(std::string_view text);

  // What the user should know of how a text was read, since the last call.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  Address parse_word(std::string_view text, Address as_number);
  std::optional<Address> parse_pasted(std::string_view text);
  std::optional<Address> parse_symbol_and_offset(std::string_view text);
  std::optional<Address> find_symbol(std::string_view name);
  std::optional<Address> find_section(std::string_view name) const;
  Address from_offset(Address offset) const;
  void require_this_module(std::string_view module) const;
  Address noting_if_outside(Address address);

  std::string module_;
  const Binary* binary_;
  std::optional<SymbolFinder> symbols_;
  std::unordered_map<std::string, Address> known_symbols_;
  std::vector<std::string> warnings_;
  bool has_met_outside_address_ = false;
  bool has_met_word_ = false;
};

}  // namespace unspool::cli
