#include "formats/unwind/exidx.h"

#include <elf.h>

#include "formats/unwind/exidx_program.h"

namespace unspool {
namespace {

constexpr size_t kEntrySize = 8;

class Exidx final : public RowSource {
 public:
  Exidx(const ElfFile& elf, Address address, Bytes table)
      : RowSource(Source::exidx), elf_(elf), address_(address), table_(table) {
    // Half of the information is in .ARM.extab, which may have no section header.
    contents_ = find_containing(elf.loaded_segments(), address)->bytes;
    std::vector<Entry> all;
    for (uint64_t offset = 0; offset + kEntrySize <= table.size(); offset += kEntrySize) {
      const Address begin = prel31(address + offset, ByteReader(table, offset).u32()) & ~1U;
      all.push_back({{begin, kEveryAddress.end}, offset});
    }
    std::ranges::stable_sort(all, {}, [](const Entry& entry) { return entry.range.begin; });
    for (auto entry = all.begin(); entry != all.end(); ++entry) {
      if (entry + 1 != all.end()) entry->range.end = entry[1].range.begin;
      const Segment* code = find_containing(elf.code(), entry->range.begin);
      if (code == nullptr || entry->range.empty() || refuses(*entry)) continue;
      entries_.push_back({entry->range.clipped_to(code->range), entry->offset});
    }
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    if (const auto row = row_of(entry)) sink(entry.range, *row);
  }

  std::optional<Address> find_lsda(const Entry& entry) const override {
    return describe(entry).lsda;
  }

 private:
  std::optional<Row> row_of(const Entry& entry) const { return describe(entry).run(elf_.arch()); }

  bool refuses(const Entry& entry) const try {
    return ByteReader(table_, entry.offset + 4).u32() == kCantUnwind || !row_of(entry);
  } catch (const Error&) {
    return false;  // reported when its rows are read
  }

  ExidxProgram describe(const Entry& entry) const {
    const Address start =
        exidx_program_address(address_ + entry.offset, ByteReader(table_, entry.offset + 4).u32());
    return read_exidx_program(start, elf_.bytes_at(start));
  }

  const ElfFile& elf_;
  Address address_;
  Bytes table_;
};

}  // namespace

std::unique_ptr<RowSource> read_exidx(const ElfFile& elf) {
  // The number of this segment type means other things on other machines.
  const Segment* table = elf.arch().has_thumb ? elf.find_segment(PT_ARM_EXIDX) : nullptr;
  if (table == nullptr || elf.bytes_at(table->range.begin).empty()) return nullptr;
  if (!elf.sections().empty() &&
      std::ranges::count(elf.sections(), SHT_ARM_EXIDX, &Section::type) == 0) {
    return nullptr;
  }
  return std::make_unique<Exidx>(elf, table->range.begin, table->bytes);
}

}  // namespace unspool
