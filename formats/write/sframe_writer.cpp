#include "formats/write/sframe_writer.h"

#include "formats/unwind/sframe_format.h"
#include "formats/write/byte_writer.h"

namespace unspool {
namespace {

using namespace sframe;

bool is_slot(const Location& location) {
  return location == Location::memory(kCfa, location.offset);
}

// The logarithm of the number of bytes that hold it, given those of one byte and of two.
template <class Byte, class Half>
unsigned size_log(int64_t number) {
  if (std::in_range<Byte>(number)) return 0;
  return std::in_range<Half>(number) ? 1 : 2;
}

}  // namespace

int8_t SframeWriter::fixed_ra_offset() const {
  return static_cast<int8_t>(is_slot(arch_.entry_ra) ? arch_.entry_ra.offset : 0);
}

std::optional<std::vector<int64_t>> SframeWriter::default_words(const Rules& rules) const {
  if (rules.ra == Location::undefined()) return std::vector<int64_t>();
  if (rules.cfa != Location::value(kSp, rules.cfa.offset) &&
      rules.cfa != Location::value(kFp, rules.cfa.offset))
    return std::nullopt;
  std::vector<int64_t> words{rules.cfa.offset};
  const bool saves_fp = rules.fp != Location();
  if (fixed_ra_offset() == 0 && is_slot(rules.ra)) {
    words.push_back(rules.ra.offset);
  } else if (rules.ra != arch_.entry_ra || (fixed_ra_offset() == 0 && saves_fp)) {
    return std::nullopt;
  }
  if (saves_fp && !is_slot(rules.fp)) return std::nullopt;
  if (saves_fp) words.push_back(rules.fp.offset);
  return words;
}

std::optional<std::vector<int64_t>> SframeWriter::flexible_words(const Rules& rules) const {
  std::vector<int64_t> words;
  if (rules.ra == Location::undefined()) return words;
  const auto append = [&](const Location& location) {
    if (!location.has_base() || location.addend != 0 || location.vector_granules != 0 ||
        location.base == kPc)
      return false;
    uint32_t control = location.kind == Location::Kind::memory ? kInMemory : 0;
    if (location.base != kCfa)
      control |= kFromRegister | arch_.registers[location.base].dwarf << kRegisterShift;
    words.insert(words.end(), {control, location.offset});
    return control != 0;
  };
  const bool saves_fp = rules.fp != Location();
  if (!append(rules.cfa)) return std::nullopt;
  if (rules.ra != arch_.entry_ra) {
    if (!append(rules.ra)) return std::nullopt;
  } else if (saves_fp) {
    words.push_back(0);
  }
  if (saves_fp && !append(rules.fp)) return std::nullopt;
  return words;
}

bool SframeWriter::add(Range range, const Row& row) {
  const bool sp_is_cfa = row[kSp] == Location() || row[kSp] == row.cfa;
  const bool has_key = !row.signed_ra || row.key != SigningKey::unusable;
  Rules rules{row.cfa, row.ra, row[kFp], row.signed_ra};
  if (row.outermost()) {
    rules = {{}, row.ra, {}, false};
  } else if (!sp_is_cfa || !has_key || !flexible_words(rules) || range.size() > UINT32_MAX) {
    return false;
  }
  const uint8_t info =
      (row.signal_frame ? kSignalFrame : 0) | (row.key == SigningKey::b ? kKeyB : 0);
  if (range.begin != code_.end || info != info_ || pending_.size() == UINT16_MAX ||
      range.end - code_.begin > UINT32_MAX)
    end_function();
  if (pending_.empty()) code_.begin = range.begin;
  code_.end = range.end;
  info_ = info;
  if (pending_.empty() || pending_.back().second != rules)
    pending_.emplace_back(range.begin, rules);
  return true;
}

void SframeWriter::write_row(const Rules& rules, bool is_flexible) {
  const std::vector<int64_t> words = *(is_flexible ? flexible_words(rules) : default_words(rules));
  unsigned log = 0;
  for (const int64_t word : words) log = std::max(log, size_log<int8_t, int16_t>(word));
  ByteWriter out(rows_);
  out.u8((rules.cfa.base == kFp ? 0 : kCfaFromSp) | words.size() << kWordCountShift |
         log << kWordSizeShift | (rules.signed_ra ? kSignedRa : 0));
  for (const int64_t word : words) out.sized(word, 1U << log);
}

void SframeWriter::end_function() {
  if (pending_.empty()) return;
  if (rows_.size() > INT32_MAX) fail(".sframe would pass 2 GiB");
  const bool is_flexible = std::ranges::any_of(
      pending_, [&](const auto& each) { return !default_words(each.second).has_value(); });
  const unsigned start_log = size_log<uint8_t, uint16_t>(static_cast<int64_t>(code_.size()));
  functions_.push_back({code_, static_cast<uint32_t>(rows_.size())});
  ByteWriter out(rows_);
  out.u16(pending_.size());
  out.u8(info_ | start_log);
  out.u8(is_flexible ? kFlexible : 0);
  out.u8(0);  // the size of a repeated block
  for (const auto& [address, rules] : pending_) {
    out.sized(address - code_.begin, 1U << start_log);
    write_row(rules, is_flexible);
  }
  row_count_ += pending_.size();
  pending_.clear();
}

Table SframeWriter::finish(bool is_sorted) {
  constexpr uint32_t kIndexEntrySize = 16;
  end_function();
  Table table;
  ByteWriter out(table.bytes);
  out.write(
      Header{.magic = kMagic,
             .version = kLatestVersion,
             .flags = static_cast<uint8_t>(kStartsAreFieldRelative | (is_sorted ? kSorted : 0)),
             .abi = arch_.sframe_abi,
             .fixed_fp_offset = 0,
             .fixed_ra_offset = fixed_ra_offset(),
             .auxiliary_size = 0,
             .function_count = static_cast<uint32_t>(functions_.size()),
             .row_count = row_count_,
             .rows_size = static_cast<uint32_t>(rows_.size()),
             .index_offset = 0,
             .rows_offset = static_cast<uint32_t>(functions_.size()) * kIndexEntrySize});
  for (const Function& function : functions_) {
    table.fixups.push_back(
        {Fixup::Kind::relative, sizeof(int64_t), out.offset(), function.code.begin});
    out.write(int64_t{0});
    out.u32(function.code.size());
    out.u32(function.rows_offset);
  }
  out.bytes(rows_);
  return table;
}

}  // namespace unspool
