#include "verifier/model/covering.h"

#include <algorithm>
#include <functional>

namespace unspool::model {
namespace {

class Matcher {
 public:
  Matcher(const Kernel& kernel, Match match) : kernel_(kernel), match_(match) {}

  bool frames(const Frame& old, const Frame& now) {
    static const Cell kUntouched;
    if (old.iterations > now.iterations) return false;
    for (size_t i = 0; i < old.cells.size(); ++i) {
      const Cell& cell = old.cells[i];
      if (match_ == Match::marked && !cell.read) continue;
      const Cell& other = i < now.cells.size() ? now.cells[i] : kUntouched;
      if (!(i < kRegisters ? values(cell.value, cell.precise, other.value) : slots(cell, other))) {
        return false;
      }
    }
    return true;
  }

 private:
  // Values that were copies of each other must still be.
  bool ids(uint32_t old, uint32_t now) {
    if (old == 0) return true;
    if (now == 0) now = --last_unshared_id_;
    for (const auto& [old_id, now_id] : pairs_) {
      if (old_id == old || now_id == now) return old_id == old && now_id == now;
    }
    pairs_.emplace_back(old, now);
    return true;
  }

  bool values(const Value& old, bool precise, const Value& now) {
    if (old.type == Type::unset) return match_ == Match::marked || now.type == Type::unset;
    if (old.type != now.type) return false;
    if (old.may_point && !now.may_point) return false;
    if (old.readable < 0 || now.readable < 0 ? old.readable != now.readable
                                             : old.readable > now.readable) {
      return false;
    }
    if (old.is_scalar() && match_ == Match::marked && !precise) return true;
    const bool may_narrow = old.is_scalar() || old.type == Type::map_value || old.is_in_packet() ||
                            (old.type == Type::memory && kernel_.compares_ranges);
    if (may_narrow && match_ != Match::identical ? !old.number.contains(now.number)
                                                 : old.number != now.number) {
      return false;
    }
    if (old.is_scalar() && !kernel_.links_scalars) return true;
    return old.nullable == now.nullable && old.displaced == now.displaced &&
           old.target == now.target && old.offset == now.offset && ids(old.id, now.id);
  }

  bool slots(const Cell& old, const Cell& now) {
    if (match_ != Match::marked && old.bytes != now.bytes) return false;
    const auto is_data = [](Byte byte) { return byte == Byte::data || byte == Byte::unwritten; };
    if (kernel_.spills_any_scalar && old.bytes.back() == Byte::spill &&
        std::ranges::all_of(now.bytes, is_data)) {
      return values(old.value, old.precise, Value::scalar());
    }
    for (size_t i = 0; i < kSlotSize; ++i) {
      if (!is_data(old.bytes[i]) && old.bytes[i] != now.bytes[i]) return false;
    }
    return !old.holds_spill() || values(old.value, old.precise, now.value);
  }

  const Kernel& kernel_;
  Match match_;
  llvm::SmallVector<std::pair<uint32_t, uint32_t>, 16> pairs_;
  uint32_t last_unshared_id_ = UINT32_MAX;
};

}  // namespace

bool same_calls(const Path& a, const Path& b) {
  return std::ranges::equal(a.frames, b.frames, {}, &Frame::call_site, &Frame::call_site);
}

bool covers(const Kernel& kernel, const Path& old, const Path& now, Match match) {
  Matcher matcher(kernel, match);
  return same_calls(old, now) &&
         std::ranges::equal(old.frames, now.frames, std::bind_front(&Matcher::frames, &matcher));
}

}  // namespace unspool::model
