// The rules that walks have found, for all threads and signal handlers.
//
// An entry is one word: the key of a byte of code, and its shortcut. A rule that has no shortcut,
// such as a signal frame's, is kept in a list that only grows, and the entry has its number.
#pragma once

#include <atomic>

#include "compiler/opcode.h"
#include "self/memory.h"

namespace unspool::self {

// A uwt_shortcut whose address is a key. gcc is slow to pass bit-fields around a loop.
struct CacheEntry {
  uint64_t word = 0;

  uint32_t key() const { return word; }
  bool is_shortcut() const { return (word >> 40 & 0xff) != 0; }
  uintptr_t rule_number() const { return word >> 48; }  // if it is not

  uintptr_t fp_depth() const { return word >> 32 & 0x7f; }
  bool from_fp() const { return (word >> 39 & 1) != 0; }
  // Where a call pushes the return address, a walk need not wait to learn its place.
  uintptr_t ra_depth() const { return kThisArch.link_register ? word >> 40 & 0xff : 1; }
  uintptr_t offset() const { return word >> 48; }
};

class Cache {
 public:
  // Its key is not `key` if there is none. `pc` is the frame's, and only chooses the slot.
  CacheEntry find(uintptr_t pc, uint32_t key) const {
    const CacheEntry first = first_for(pc, mask());
    return first.key() == key ? first : search(pc, key);
  }

  // The two halves of a first try, so that a loop can keep the mask.
  uint32_t mask() const { return growth_.load(std::memory_order_relaxed) | (kFewestSlots - 1); }
  CacheEntry first_for(uintptr_t pc, uint32_t mask) const { return at(hash(pc) & mask); }

  const Lowered& rule_of(CacheEntry entry) const { return rules_[entry.rule_number()].rule; }

  void add(uintptr_t pc, uint32_t key, const Lowered& rule);

 private:
  // A first walk should touch few pages, and later ones should seldom need a second try.
  static constexpr uint32_t kFewestSlots = 1 << 10;
  static constexpr uint32_t kMostSlots = 1 << 16;
  static constexpr uint32_t kWays = 8;  // one line of the processor's cache

  struct Kept {
    std::atomic<bool> is_ready;
    Lowered rule;
  };

  // Each frame waits for this, and calls are spread well enough as they are.
  static uint32_t hash(uint32_t pc) { return pc / kThisArch.instruction_alignment; }
  CacheEntry at(size_t slot) const { return {entries_[slot].load(std::memory_order_acquire)}; }
  CacheEntry search(uintptr_t pc, uint32_t key) const;
  std::optional<uint16_t> keep(const Lowered& rule);
  void grow_if_crowded();

  static_assert(std::atomic<uint64_t>::is_always_lock_free);
  alignas(kPage) std::array<std::atomic<uint64_t>, kMostSlots> entries_{};
  std::atomic<uint32_t> growth_ = 0;  // the bits that the mask has gained
  alignas(64) std::atomic<uint32_t> added_ = 0;
  std::atomic<size_t> rule_count_ = 0;
  std::array<Kept, 256> rules_{};
};

}  // namespace unspool::self
