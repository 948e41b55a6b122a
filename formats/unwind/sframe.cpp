#include "formats/unwind/sframe.h"

#include "formats/unwind/row_limit.h"
#include "formats/unwind/sframe_format.h"

namespace unspool {
namespace {

using namespace sframe;

constexpr unsigned kLargestSizeLog = 2;
constexpr uint8_t kVersion1BlockSize = 16;

struct Function {
  uint32_t row_count = 0;
  uint8_t info = 0;
  uint8_t type = 0;
  uint8_t block_size = kVersion1BlockSize;
  int8_t fixed_fp_offset = 0;
  int8_t fixed_ra_offset = 0;
  Bytes rows;
};

unsigned size_from_log(unsigned log) {
  if (log > kLargestSizeLog) fail("a field has the unknown size {}", log);
  return 1U << log;
}

// The words of one row.
class Words {
 public:
  Words(ByteReader& in, uint8_t info)
      : size_(size_from_log(info >> kWordSizeShift & kWordSizeMask)),
        words_(in.bytes(size_ * (info >> kWordCountShift & kWordCountMask))) {}

  bool done() const { return words_.done(); }
  uint64_t control() { return words_.sized(size_); }
  int64_t offset() { return sign_extend(words_.sized(size_), size_ * 8); }

 private:
  unsigned size_;
  ByteReader words_;
};

class SframeSection final : public RowSource {
 public:
  SframeSection(const ElfFile& elf, Bytes contents, Address address)
      : RowSource(Source::sframe), elf_(elf), arch_(elf.arch()), address_(address) {
    contents_ = contents;
    try {
      // A linker that does not know the format puts the sections of its inputs end to end.
      for (size_t at = 0; at < contents.size();) at = contents[at] == 0 ? at + 1 : read_part(at);
    } catch (const Error& error) {
      damage_.push_back({0, fmt::format("corrupt .sframe: {}", error.what())});
    }
    std::ranges::stable_sort(entries_, {}, [](const Entry& each) { return each.range.begin; });
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    const Function& function = functions_[entry.offset];
    const bool repeats = (function.info & kRepeats) != 0;
    if (repeats && function.block_size == 0) fail("its rows repeat in blocks of no size");
    const uint64_t step = repeats ? function.block_size : entry.range.size();
    RowLimit limit;
    for (Address block = entry.range.begin; block < entry.range.end; block += step)
      read_block(function, {block, std::min(block + step, entry.range.end)}, limit, sink);
  }

 private:
  // Returns where it ends.
  size_t read_part(size_t start) {
    ByteReader in(contents_, start);
    const auto header = in.read<Header>();
    if (header.magic != kMagic) fail("it has no magic number at offset {:#x}", start);
    if (header.version == 0 || header.version > kLatestVersion)
      fail("version {} is unknown", header.version);
    if (header.abi != arch_.sframe_abi || header.abi == 0) fail("it is not for {}", arch_.name);
    const uint64_t body = in.offset() + header.auxiliary_size;
    const Bytes rows = slice(contents_, body + header.rows_offset, header.rows_size);
    // Before there was a flag, starts counted from their fields until a linker sorted them.
    const bool from_field =
        (header.flags & kStartsAreFieldRelative) != 0 || (header.flags & kSorted) == 0;
    ByteReader index(contents_, body + header.index_offset);
    for (uint32_t i = 0; i < header.function_count; ++i) {
      Address begin = address_ + (from_field ? index.offset() : start);
      begin += header.version < 3 ? index.read<int32_t>() : index.read<int64_t>();
      const uint32_t size = index.u32();
      add(begin, size, read_function(header, index, rows));
    }
    return std::max<size_t>(index.offset(), body + header.rows_offset + header.rows_size);
  }

  static Function read_function(const Header& header, ByteReader& index, Bytes rows) {
    Function function;
    function.fixed_fp_offset = header.fixed_fp_offset;
    function.fixed_ra_offset = header.fixed_ra_offset;
    ByteReader in(rows, index.u32());
    if (header.version == 3) {
      function.row_count = in.u16();
      function.info = in.u8();
      function.type = in.u8() & kTypeMask;
      function.block_size = in.u8();
    } else {
      function.row_count = index.u32();
      function.info = index.u8() & ~kSignalFrame;
    }
    if (header.version == 2) {
      function.block_size = index.u8();
      index.u16();  // padding
    }
    function.rows = in.bytes(in.remaining());
    return function;
  }

  void add(Address begin, uint32_t size, const Function& function) {
    constexpr uint64_t kMaxCoverings = 16;
    // That of a signal trampoline starts a byte early, which may be before the section.
    const Segment* code = find_containing(elf_.code(), begin);
    if (code == nullptr) code = find_containing(elf_.code(), begin + 1);
    if (code == nullptr || size == 0) return;
    if (size > code->range.end - begin && size > elf_.bytes_at(begin).size())
      fail("the function at {:#x} runs past the end of the code", begin);
    // Functions that share rows or code would multiply the work.
    work_ += uint64_t{size} + function.row_count;
    if (work_ > kMaxCoverings * elf_.file().bytes.size()) fail("its functions overlap");
    entries_.push_back({{begin, begin + size}, functions_.size()});
    functions_.push_back(function);
  }

  void read_block(const Function& function, Range rest, RowLimit& limit, RowSink sink) const {
    if (function.type > kFlexible) fail("it has the unknown type {}", function.type);
    const Address start = rest.begin;
    Row row = blank_row(function);
    if (function.row_count == 0) row.ra = Location::undefined();
    ByteReader in(function.rows);
    for (uint32_t i = 0; i < function.row_count; ++i) {
      limit.count_row();
      const Address next = start + in.sized(size_from_log(function.info & kStartSizeMask));
      if (next < rest.begin) fail("its rows go back to {:#x}", next);
      if (next >= rest.end) break;
      if (next > rest.begin) sink({std::exchange(rest.begin, next), next}, row);
      row = read_row(function, in);
    }
    sink(rest, row);
  }

  Row blank_row(const Function& function) const {
    Row row;
    row.source = Source::sframe;
    row.signal_frame = (function.info & kSignalFrame) != 0;
    if (arch_.signs_return_addresses)
      row.key = (function.info & kKeyB) != 0 ? SigningKey::b : SigningKey::a;
    for (const Register reg : arch_.callee_saved - RegisterSet::of(kFp))
      row.set(reg, Location::undefined());
    return row;
  }

  Row read_row(const Function& function, ByteReader& in) const {
    Row row = blank_row(function);
    const uint8_t info = in.u8();
    Words words(in, info);
    if (words.done()) {
      row.ra = Location::undefined();
      return row;
    }
    row.signed_ra = arch_.signs_return_addresses && (info & kSignedRa) != 0;
    row.ra = function.fixed_ra_offset != 0 ? Location::memory(kCfa, function.fixed_ra_offset)
                                           : arch_.entry_ra;
    if (function.fixed_fp_offset != 0)
      row.set(kFp, Location::memory(kCfa, function.fixed_fp_offset));
    if (function.type == kFlexible) {
      const std::optional<Location> cfa = read_flexible(words);
      if (cfa && cfa->base != kCfa) row.cfa = *cfa;
      if (const std::optional<Location> ra = read_flexible(words)) row.ra = *ra;
      if (const std::optional<Location> fp = read_flexible(words)) row.set(kFp, *fp);
      return row;
    }
    row.cfa = Location::value((info & kCfaFromSp) != 0 ? kSp : kFp, words.offset());
    if (function.fixed_ra_offset == 0 && !words.done())
      row.ra = Location::memory(kCfa, words.offset());
    if (!words.done()) row.set(kFp, Location::memory(kCfa, words.offset()));
    return row;
  }

  std::optional<Location> read_flexible(Words& words) const {
    const uint64_t control = words.done() ? 0 : words.control();
    if (control == 0) return std::nullopt;
    const int64_t offset = words.offset();
    const std::optional<Register> base =
        (control & kFromRegister) != 0 ? arch_.from_dwarf(control >> kRegisterShift) : kCfa;
    if (!base) return Location::opaque(Unsupported::register_not_general);
    if ((control & kInMemory) != 0) return Location::memory(*base, offset);
    return Location::value(*base, offset);
  }

  const ElfFile& elf_;
  const Arch& arch_;
  Address address_;
  std::vector<Function> functions_;
  uint64_t work_ = 0;
};

}  // namespace

std::unique_ptr<RowSource> read_sframe(const ElfFile& elf) {
  if (const Section* section = elf.find_section(".sframe"))
    return std::make_unique<SframeSection>(elf, section->bytes, section->range.begin);
  const Segment* segment = elf.find_segment(kSegmentType);
  if (segment == nullptr || !elf.sections().empty()) return nullptr;
  return std::make_unique<SframeSection>(elf, segment->bytes, segment->range.begin);
}

}  // namespace unspool
