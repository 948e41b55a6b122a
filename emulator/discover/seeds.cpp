#include "emulator/discover/seeds.h"

namespace unspool {

Seeds read_seeds(const Image& image) {
  const Program& program = image.program;
  Seeds seeds;
  Range open_data;  // to the end of its section, unless another mapping symbol comes first
  for (const Symbol& symbol : program.symbols()) {
    const Address address = symbol.range.begin;
    if (!image.is_code(address)) continue;
    if (symbol.kind == Symbol::Kind::object) seeds.data.push_back(symbol.range);
    if (symbol.kind == Symbol::Kind::function) {
      seeds.all_functions.push_back(symbol.start());
      if (symbol.global) seeds.global_functions.push_back(symbol.start());
    }
    if (symbol.kind != Symbol::Kind::mapping) continue;
    if (!open_data.empty()) seeds.data.push_back(open_data.clipped_to({0, address}));
    open_data = {};
    if (symbol.starts_data) {
      open_data = {address, address + program.code_at(address).size()};
    } else if (!image.arch.has_one_mode()) {
      seeds.modes.push_back(symbol.start());
    }
  }
  if (const auto entry = program.entry_point())
    seeds.loader_calls.push_back(image.destination_of(*entry));
  for (const Address pointer : program.initialisers())
    seeds.loader_calls.push_back(image.destination_of(pointer));
  return seeds;
}

}  // namespace unspool
