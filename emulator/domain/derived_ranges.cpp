#include "emulator/domain/derived_ranges.h"

#include <llvm/Support/LEB128.h>

#include "base/hash.h"

namespace unspool {

SharedRow RowPool::share(const DerivedRow& row) {
  uint64_t hash = hash_bytes(bytes_of(std::span(&row.cfa, 1)), row.ra.offset);
  for (const auto& [reg, rule] : row.saved)
    hash = hash_bytes(bytes_of(std::span(&rule, 1)), hash + reg);
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (*known->second == row) return known->second;
  }
  return by_hash_.emplace(hash, std::make_shared<const DerivedRow>(row))->second;
}

uint32_t RowPool::number_of(const SharedRow& row) {
  const auto [known, is_new] = numbers_.try_emplace(row.get(), numbered_.size());
  if (is_new) numbered_.push_back(row);
  return known->second;
}

// Each is three ULEB128 numbers: its distance from the last one's end, its size, and its row and
// mode.
PackedRanges::PackedRanges(std::shared_ptr<RowPool> pool, std::span<const DerivedRange> ranges)
    : pool_(std::move(pool)) {
  llvm::SmallVector<uint8_t, 512> bytes;
  Address end = 0;
  for (const auto& [range, row, mode] : ranges) {
    const uint64_t row_and_mode = uint64_t{pool_->number_of(row)} << 1 | std::to_underlying(mode);
    for (const uint64_t number : {range.begin - end, range.size(), row_and_mode}) {
      std::array<uint8_t, 10> buffer;
      bytes.append(buffer.data(), buffer.data() + llvm::encodeULEB128(number, buffer.data()));
    }
    end = range.end;
  }
  bytes_.assign(bytes);
}

std::vector<DerivedRange> PackedRanges::unpack() const {
  std::vector<DerivedRange> ranges;
  ranges.reserve(bytes_.size() / 3);
  Address end = 0;
  for (ByteReader reader(bytes_of(bytes_)); !reader.done();) {
    const Address begin = end + reader.uleb();
    end = begin + reader.uleb();
    const uint64_t row_and_mode = reader.uleb();
    ranges.push_back(
        {{begin, end}, (*pool_)[row_and_mode >> 1], static_cast<Mode>(row_and_mode & 1)});
  }
  return ranges;
}

void PackedRanges::erase_if(FunctionRef<bool(const DerivedRange&)> is_unwanted) {
  std::vector<DerivedRange> ranges = unpack();
  std::erase_if(ranges, is_unwanted);
  *this = {pool_, ranges};
}

}  // namespace unspool
