#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "base/hash.h"

namespace unspool {

// Numbers distinct sequences of T from zero, in order of first appearance. Sequences are stored
// end to end, so a repeat allocates nothing.
template <class T>
class Interner {
  static_assert(std::has_unique_object_representations_v<T>, "compared by bytes");

 public:
  using Sequence = std::span<const T>;

  uint32_t size() const { return starts_.size() - 1; }
  const std::vector<T>& elements() const { return elements_; }
  uint32_t start_of(uint32_t id) const { return starts_[id]; }
  Sequence operator[](uint32_t id) const {
    return {elements_.data() + starts_[id], elements_.data() + starts_[id + 1]};
  }

  std::optional<uint32_t> find(Sequence sequence) const {
    const uint32_t id = slots_[slot_for(sequence)];
    return id == kFree ? std::nullopt : std::optional(id);
  }

  uint32_t intern(Sequence sequence) {
    const size_t slot = slot_for(sequence);
    return slots_[slot] == kFree ? insert(slot, sequence) : slots_[slot];
  }

 private:
  static constexpr uint32_t kFree = ~0U;

  [[gnu::always_inline]] size_t slot_for(Sequence sequence) const {
    const std::string_view key = as_text(bytes_of(sequence));
    for (size_t slot = XXH3_64bits(key.data(), key.size());; ++slot) {
      slot &= slots_.size() - 1;
      if (slots_[slot] == kFree || equals(slots_[slot], sequence)) return slot;
    }
  }

  bool equals(uint32_t id, Sequence sequence) const {
    return std::ranges::equal((*this)[id], sequence, [](const T& a, const T& b) {
      // NOLINTNEXTLINE(bugprone-raw-memory-call-on-non-trivial-type): the hash is of bytes too.
      return std::memcmp(&a, &b, sizeof a) == 0;
    });
  }

  [[gnu::noinline]] uint32_t insert(size_t slot, Sequence sequence) {
    slots_[slot] = size();
    elements_.insert(elements_.end(), sequence.begin(), sequence.end());
    starts_.push_back(elements_.size());
    if (size_t{size()} * 4 > slots_.size()) {
      slots_.assign(slots_.size() * 4, kFree);
      for (uint32_t id = 0; id < size(); ++id) slots_[slot_for((*this)[id])] = id;
    }
    return size() - 1;
  }

  std::vector<T> elements_;
  std::vector<uint32_t> starts_{0};
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(256, kFree);
};

}  // namespace unspool
