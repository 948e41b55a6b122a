// Baselines store this hash, so it should not change when a decoder comes to model an instruction
// better. It takes in only which registers each instruction writes, how far it moves the stack,
// and which slots it uses.
#include "emulator/explain/code_hash.h"

#include "base/hash.h"

namespace unspool {

uint64_t code_hash(Decoder& decoder, const Program& program, Range function, Mode mode) {
  constexpr size_t kMostFacts = 1 << 14;
  size_t instructions_left = 4 * kMostFacts;  // some add no fact
  std::vector<uint64_t> facts;
  Address data = function.end;  // literal pools hold addresses
  for (Cursor cursor(decoder, program, {function.begin, mode});
       cursor.position().address < data && facts.size() < kMostFacts && instructions_left-- > 0;) {
    const Located located = cursor.next();
    // A linker may relax an address into another form, or a nop.
    if (located->is_nop || located->flow == Flow::trap) continue;
    if (located->uses_address) {
      const auto address = std::ranges::find(located->effects, Effect::Op::address, &Effect::op);
      if (address == located->effects.end()) continue;  // it goes to the zero register
      const bool loads =
          located->effects.back().op == Effect::Op::load && located->flow == Flow::next;
      const Address pool = located.address + address->constant +
                           located->effects[1 % located->effects.size()].constant;
      if (program.arch().has_literal_pools && loads && pool > located.end())
        data = std::min(data, pool & ~Address{3});
      continue;
    }
    RegisterSet written = located->overwrites;
    for (const Effect& effect : located->effects) {
      written.insert(effect.to);
      if (effect.to == kSp || effect.a == kSp)
        facts.push_back(effect.constant + (effect.is_displaced ? located.displacement : 0));
    }
    facts.push_back((written & program.arch().all()).bits() << 8 |
                    std::to_underlying(located->flow));
  }
  return hash_bytes(bytes_of(facts));
}

}  // namespace unspool
