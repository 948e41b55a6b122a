// What the code at an address is called, and where in the source it came from.
#pragma once

#include <llvm/ADT/StringMap.h>

#include "formats/elf/source_lines.h"
#include "formats/unwind/gopclntab.h"
#include "walker/stack.h"

namespace unspool {

// How much to read of debug information, which can take longer than all the rest.
struct Detail {
  bool lines = true;
  bool inlined = true;
};

// The names that it gives last as long as it does.
class Symbolizer {
 public:
  Symbolizer(const Binary& binary, const DebugSearch& debug, Detail detail)
      : binary_(binary), detail_(detail), lines_(binary, debug) {}

  // Also takes a label or a symbol without a size, as assembly often has. `entry` is the start of
  // the unwind entry that holds the address, if one does.
  const Symbol* symbol_at(Address address, std::optional<Address> entry) const;
  std::string_view name_of(const Symbol& symbol);

  // Names a stub of the PLT after what it calls, as "memcpy@plt".
  std::string_view name_of_stub(const Relocation& import);

  void add_source(Address address, const GoInstruction* go, Place& place);

 private:
  std::string_view readable(std::string_view symbol);
  std::string_view keep(std::string_view text);
  bool is_label_of(const Symbol& label, Address address) const;

  const Binary& binary_;
  Detail detail_;
  SourceLines lines_;
  llvm::StringMap<std::string> readable_;
  llvm::StringMap<char> kept_;
};

}  // namespace unspool
