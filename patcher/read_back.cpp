#include "patcher/read_back.h"

#include <elf.h>

#include "formats/entry_map.h"
#include "formats/unwind/eh_frame_hdr.h"

namespace unspool {
namespace {

void require(bool holds, std::string_view what, Address address) {
  if (holds) return;
  fail("the patched file did not read back as it was meant to ({} at {:#x}), so it was not written",
       what, address);
}

std::vector<RangedRow> rows_of(const RowSource& source, const Entry& entry) {
  std::vector<RangedRow> rows;
  source.read_rows(entry, [&](Range range, const Row& row) { rows.push_back({range, row}); });
  return rows;
}

// Both are zero where there is none.
std::array<Address, 2> personality_and_lsda(const CfiSource& source, const CfiRecord& fde) {
  using namespace llvm::dwarf;
  const auto read = [&](uint64_t field, uint8_t encoding) -> Address {
    if (field == 0 || encoding == DW_EH_PE_omit) return 0;
    ByteReader reader(source.contents(), field);
    return source.pointers(fde.code.begin).read_pointer(reader, encoding & ~DW_EH_PE_indirect);
  };
  return {read(fde.cie->personality_field, fde.cie->personality_encoding),
          read(fde.lsda_field, fde.cie->lsda_encoding)};
}

class CfiReadBack {
 public:
  CfiReadBack(const Plan& plan, const SectionPlan& section, const CfiSource& output,
              Translate translate)
      : plan_(plan), section_(section), output_(output), translate_(translate) {
    for (const CfiRecord& record : output.records()) {
      if (record.cie != nullptr) fdes_.push_back(record);
    }
    std::ranges::stable_sort(fdes_, {}, &CfiRecord::code);
  }

  void run() const {
    size_t count = 0;
    std::vector<const CfiRecord*> replaced;
    for (const NewFde& fde : section_.fdes) {
      const std::span<const CfiRecord> found = fdes_for(fde.code);
      require(!found.empty(), "an FDE is missing", fde.code.begin);
      compare_rows(fde, found.back());
      if (fde.replaces != nullptr) replaced.push_back(fde.replaces);
    }
    for (const CfiRecord& old : section_.records) {
      if (old.cie == nullptr) continue;
      ++count;
      if (old.code.empty() || !translate_(old.code.begin)) continue;
      require(
          std::ranges::any_of(fdes_for(old.code),
                              [&](const CfiRecord& fde) { return has_same_handlers(old, fde); }),
          "an FDE has changed", old.code.begin);
    }
    require(fdes_.size() == count + section_.fdes.size() - replaced.size(), "a stray FDE", 0);
  }

 private:
  std::span<const CfiRecord> fdes_for(Range code) const {
    const Address begin = translate_(code.begin).value_or(0);
    return std::ranges::equal_range(fdes_, Range{begin, begin + code.size()}, {}, &CfiRecord::code);
  }

  bool has_same_handlers(const CfiRecord& old, const CfiRecord& fde) const {
    return std::ranges::equal(personality_and_lsda(*section_.source, old),
                              personality_and_lsda(output_, fde), [&](Address was, Address is) {
                                return was == 0 ? is == 0 : translate_(was).value_or(is) == is;
                              });
  }

  void compare_rows(const NewFde& fde, const CfiRecord& found) const {
    const Arch& arch = output_.pointers().elf.arch();
    std::vector<RangedRow> stated;
    if (fde.replaces != nullptr)
      stated = rows_of(*section_.source, {fde.code, fde.replaces->place.begin});
    const uint64_t shift = fde.code.begin - found.code.begin;
    output_.read_rows({found.code, found.place.begin}, [&](Range range, const Row& row) {
      const uint64_t digest = digest_of(arch, row);
      for (Address at = range.begin + shift, end = range.end + shift; at < end;) {
        const auto next = first_ending_after(plan_.written, at);
        const bool is_written = next != plan_.written.end() && next->range.contains(at);
        Address until = end;
        if (next != plan_.written.end()) until = is_written ? next->range.end : next->range.begin;
        if (is_written) require(next->digest == digest, "a repaired row", at);
        if (const RangedRow* old = find_containing(stated, at)) {
          Row expected = old->row;
          expected.key = row.key;
          require(is_written ? row.args_size == expected.args_size : row == expected,
                  "a row that was right", at);
          until = std::min(until, old->range.end);
        }
        at = until;
      }
    });
  }

  const Plan& plan_;
  const SectionPlan& section_;
  const CfiSource& output_;
  Translate translate_;
  std::vector<CfiRecord> fdes_;  // by their code
};

}  // namespace

void read_back_cfi(const Plan& plan, const SectionPlan& section, const RowSource* output,
                   Translate translate) {
  if (section.fdes.empty() && (section.source == nullptr || section.source->entries().empty()))
    return;
  require(output != nullptr, "a table is missing", 0);
  CfiReadBack(plan, section, static_cast<const CfiSource&>(*output), translate).run();
}

void read_back_cfi(const Plan& plan, const SectionPlan& section, const RowSource* output) {
  read_back_cfi(plan, section, output, [](Address address) { return std::optional(address); });
}

void read_back_index(const Binary& output) {
  const std::optional<EhFrameHdr> index = EhFrameHdr::find(output.elf());
  const RowSource* source = find_source(output, Source::eh_frame);
  require(index.has_value(), "the index is missing", 0);
  if (source == nullptr) return;
  const std::vector<EhFrameHdr::Item> items = index->items_by_fde();
  const std::vector<Entry>& entries = source->entries();
  for (size_t i = 0; i < entries.size(); ++i) {
    const Address start = entries[i].range.begin;
    if (i + 1 < entries.size() && entries[i + 1].range.begin == start) continue;
    const Address fde = index->eh_frame() + entries[i].offset;
    const auto item = std::ranges::lower_bound(items, fde, {}, &EhFrameHdr::Item::fde);
    require(item != items.end() && item->fde == fde && item->function == start, "the index", start);
  }
}

void read_back_image(const Binary& input, const Binary& output) {
  const std::vector<Section>& sections = input.elf().sections();
  for (size_t i = 0; i < sections.size(); ++i) {
    const Section& old = sections[i];
    if ((old.flags & SHF_ALLOC) == 0 || old.bytes.empty() || old.name == ".eh_frame") continue;
    const Section& kept = output.elf().sections().at(i);
    require(kept.range == old.range && as_text(kept.bytes) == as_text(old.bytes), old.name,
            old.range.begin);
  }
  for (const Segment& old : input.segments())
    require(output.bytes_at(old.range.begin).size() >= old.range.size(), "a segment",
            old.range.begin);
}

void read_back_sframe(const Binary& output) {
  const RowSource* sframe = find_source(output, Source::sframe);
  if (sframe == nullptr) return;
  require(sframe->damage().empty(), ".sframe", 0);
  const EntryMap in_force(output.sources());
  const Entry* latest = nullptr;
  std::vector<RangedRow> stated;
  for (const Entry& entry : sframe->entries()) {
    sframe->read_rows(entry, [&](Range range, const Row& row) {
      const Extent extent = *in_force.find(range.begin);
      if (std::exchange(latest, extent.entry) != extent.entry)
        stated = rows_of(*extent.source, *extent.entry);
      const Row& meant = find_containing(stated, range.begin)->row;
      const bool has_same_rules =
          row.cfa == meant.cfa && row[kFp] == meant[kFp] && row.signed_ra == meant.signed_ra;
      require(row.ra == meant.ra && (row.outermost() || has_same_rules), "a row of .sframe",
              range.begin);
    });
  }
}

}  // namespace unspool
