#include "self/cache.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/shortcut.h"

namespace unspool::self {

// An entry is right in any slot, so other walks go on meanwhile, and find the old rules again.
void Cache::grow_if_crowded() {
  constexpr uint32_t kFactor = 8;
  const uint32_t slots = mask() + 1;
  if (slots == kMostSlots || ++added_ != slots / kFactor) return;
  // One system call costs less than two faults on each page.
  system_call(SYS_madvise, entries_.data(), slots * kFactor * sizeof(uint64_t),
              MADV_POPULATE_WRITE);
  growth_ |= slots * kFactor - 1;
  added_ = 0;
  for (auto& entry : std::span(entries_).first(slots)) entry.store(0, std::memory_order_relaxed);
}

[[gnu::noinline]] CacheEntry Cache::search(uintptr_t pc, uint32_t key) const {
  for (size_t way = 1; way < kWays; ++way) {
    const CacheEntry entry = at((hash(pc) & mask()) ^ way);
    if (entry.key() == key) return entry;
  }
  return {};
}

std::optional<uint16_t> Cache::keep(const Lowered& rule) {
  const size_t count = std::min(rule_count_.load(), rules_.size());
  for (size_t index = 0; index < count; ++index) {
    if (rules_[index].is_ready && std::ranges::equal(rules_[index].rule.words(), rule.words()))
      return index;
  }
  const size_t index = count < rules_.size() ? rule_count_++ : count;
  if (index >= rules_.size()) return std::nullopt;
  rules_[index].rule = Lowered::from_words(rule.words());
  rules_[index].is_ready = true;
  return index;
}

void Cache::add(uintptr_t pc, uint32_t key, const Lowered& rule) {
  std::array<uwt_move, UWT_MAX_MOVES> plain;
  const std::span moves =
      rule.has_moves() ? std::span(rule.moves.data(), rule.move_count())
                       : std::span<const uwt_move>(
                             plain.data(), uwt_moves_of(nullptr, &rule.opcode, plain.data()));
  uwt_shortcut entry{};
  entry.address = key;
  if (!uwt_shorten(&rule.opcode, moves.data(), moves.size(), kThisArch.word_size, &entry) ||
      entry.ra_depth != std::bit_cast<CacheEntry>(entry).ra_depth()) {
    const std::optional<uint16_t> number = keep(rule);
    if (!number) return;
    entry.ra_depth = 0;
    entry.opcode = *number;
  }
  grow_if_crowded();
  const uint32_t slot = hash(pc) & mask();
  size_t way = 0;
  while (way < kWays && at(slot ^ way).key() != 0) ++way;
  entries_[slot ^ way % kWays].store(std::bit_cast<uint64_t>(entry), std::memory_order_release);
}

}  // namespace unspool::self
