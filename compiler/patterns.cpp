// A run that many functions share, such as a prologue, can be stored once and then takes one entry
// in each of them, rather than one a row. Patterns compete with opcodes for ids, so runs are ranked
// by the bytes that they would save, and the best get the ids that are left.
#include "compiler/patterns.h"

namespace unspool {

namespace {

// The inverse of uwt_pattern_link().
uint64_t pack_pattern(uint32_t changes, uint16_t chain) {
  constexpr unsigned kBitsPerPosition = 3;  // for the index of the row in force there
  constexpr unsigned kChainBits = 16;
  uint64_t rows = 0;
  for (unsigned position = UWT_PATTERN_REACH; position > 0; --position) {
    rows = rows << kBitsPerPosition | (std::popcount(low_bits(changes, position + 1)) - 1);
  }
  return rows << kChainBits | chain;
}

}  // namespace

PatternRanking::PatternRanking(const Runs& runs) : runs_(runs) {
  for (uint32_t run = 0; run < runs.uses.size(); ++run) {
    const uint64_t rows = runs.runs[run].size() - 1;
    const uint64_t gain = runs.uses[run] * (rows - 1) * kEntryBytes;
    // A link of a chain has two bytes, and about half of all patterns share their chain.
    const uint64_t cost = sizeof(uint64_t) + rows;
    if (gain > cost) candidates_.push_back({gain - cost, run});
  }
  std::ranges::stable_sort(candidates_, std::greater(), &Candidate::saving);
}

std::span<const PatternRanking::Candidate> PatternRanking::best(uint32_t id_limit) const {
  return {candidates_.data(),
          std::min<size_t>(candidates_.size(), id_limit - runs_.opcodes.size())};
}

uint64_t PatternRanking::saving(uint32_t id_limit) const {
  uint64_t total = 0;
  for (const Candidate& candidate : best(id_limit)) total += candidate.saving;
  return total;
}

Patterns PatternRanking::choose(uint32_t id_limit) const {
  Patterns chosen;
  for (uint32_t run = 0; run < runs_.runs.size(); ++run) {
    const auto words = runs_.runs[run];
    chosen.ids.push_back(words.size() == 2 ? words[1] : Patterns::kSpelledOut);
  }
  std::vector<uint16_t> chain;
  for (const Candidate& candidate : best(id_limit)) {
    if (chosen.chains.elements().size() >= UWT_MAX_CHAIN_LINKS) break;
    const auto words = runs_.runs[candidate.run];
    chain.assign(words.begin() + 1, words.end());
    chosen.ids[candidate.run] = runs_.opcodes.size() + chosen.patterns.size();
    chosen.patterns.push_back(
        pack_pattern(words[0], chosen.chains.start_of(chosen.chains.intern(chain))));
  }
  return chosen;
}

}  // namespace unspool
