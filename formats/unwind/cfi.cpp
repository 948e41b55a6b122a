#include "formats/unwind/cfi.h"

#include <llvm/ADT/DenseMap.h>

#include "formats/unwind/cfi_parser.h"
#include "formats/unwind/eh_frame_hdr.h"
#include "formats/unwind/gopclntab.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;
using Record = CfiParser::Record;
using Fde = CfiParser::Fde;

// A fault that costs many functions, so that the file is refused.
class CorruptCie : public Error {
 public:
  CorruptCie(Source source, uint64_t offset, std::string_view cause)
      : Error(fmt::format("corrupt CIE at .{}+{:#x}: {}", name_of(source), offset, cause)) {}
};

class CfiSection final : public CfiSource {
 public:
  // A section that is not `bounded` runs to the end of its segment, and ends at a terminator.
  CfiSection(const ElfFile& elf, Source kind, File section, Address address, bool bounded)
      : CfiSource(kind),
        elf_(elf),
        section_(std::move(section)),
        address_(address),
        bases_(PointerBases::of(elf)),
        bounded_(bounded) {
    contents_ = section_.bytes;
    const auto index = kind == Source::eh_frame ? EhFrameHdr::find(elf) : std::nullopt;
    if (index) entries_.reserve(index->size());
    if (!bounded && index && index->size() > 0) end_after(index->items_by_fde().back().fde);
    const size_t records = scan({});
    if (index && (!damage_.empty() || records < index->size())) scan(index->items_by_fde());
    if (entries_.empty() && damage_.size() > 1) {
      fail("corrupt .{}: {}", name_of(kind), damage_.front().reason);
    }
    sort_entries();
    if (index) drop_stale_entries(*index);
    refuse_heaps_of_entries();
  }

  [[gnu::flatten]] void read_rows(const Entry& entry, RowSink sink) const override {
    const Record record = read_record(entry.offset);
    Fde fde = read_fde(record, *cies_.find(record.cie.value_or(0))->second);
    if (fde.range != entry.range)
      fail("its {} bytes run past the end of the code", fde.range.size());
    parser().read_rows(fde, sink);
  }

  std::optional<Address> find_lsda(const Entry& entry) const override {
    const Record record = read_record(entry.offset);
    Fde fde = read_fde(record, *cies_.find(record.cie.value_or(0))->second);
    if (fde.cie.lsda_encoding == DW_EH_PE_omit || fde.rest.uleb() == 0) return std::nullopt;
    const Address lsda = pointers(entry.range.begin).read_pointer(fde.rest, fde.cie.lsda_encoding);
    return lsda == 0 ? std::nullopt : std::optional(lsda);
  }

  void drop_entries_in(Range range) {
    std::erase_if(entries_, [&](const Entry& entry) { return range.contains(entry.range.begin); });
  }

  PointerDecoder pointers(Address function = 0) const override {
    return {elf_, address_, function, bases_};
  }

  std::vector<CfiRecord> records() const override {
    if (!damage_.empty()) fail("{}", damage_.front().reason);
    std::vector<CfiRecord> found;
    found.reserve(entries_.size() + cies_.size());
    for (uint64_t offset = 0; contents_.size() - offset >= sizeof(uint32_t);) {
      if (ByteReader(contents_, offset).u32() == 0) {
        offset += sizeof(uint32_t);
        continue;
      }
      found.push_back(lay_out(offset));
      offset = found.back().place.end;
    }
    return found;
  }

 private:
  CfiRecord lay_out(uint64_t offset) const {
    const Record record = read_record(offset);
    CfiRecord layout{.place = {offset, record.body.offset() + record.body.remaining()}};
    if (!record.cie) return layout;
    const auto cie = *record.cie < contents_.size() ? cies_.find(*record.cie) : cies_.end();
    if (cie == cies_.end()) fail("corrupt FDE at .{}+{:#x}", name_of(kind_), offset);
    Fde fde = read_fde(record, *cie->second);
    layout.cie = cie->second.get();
    layout.cie_offset = *record.cie;
    layout.code = fde.range;
    layout.start_field = record.body.offset();
    layout.augmentation = fde.rest.offset();
    const uint64_t data_size = fde.cie.has_augmentation_data ? fde.rest.uleb() : 0;
    if (data_size != 0 && fde.cie.lsda_encoding != DW_EH_PE_omit)
      layout.lsda_field = fde.rest.offset();
    fde.rest.skip(data_size);
    layout.instructions = fde.rest.offset();
    return layout;
  }

  CfiParser parser() const { return {pointers(), kind_, contents_}; }
  [[gnu::always_inline]] Record read_record(uint64_t offset) const {
    return parser().read_record(offset);
  }
  [[gnu::always_inline]] Fde read_fde(const Record& record, const Cie& cie) const {
    return parser().read_fde(record, cie);
  }

  // Throws CorruptCie if the fault is the CIE's, and Error if it is the pointer's.
  const Cie& cie_at(uint64_t offset) {
    if (offset >= contents_.size()) fail("its CIE pointer leaves the section");
    if (const auto found = cies_.find(offset); found != cies_.end()) return *found->second;
    // Only a CIE can be first, and one bad pointer is unlikely to be like another.
    const bool surely_a_cie = offset == 0 || ++times_pointed_at_[offset] > 1;
    try {
      const Record record = read_record(offset);
      if (record.cie) fail("it has the id of an FDE");
      // CIEs that lie inside each other would have the same bytes run again and again.
      cie_bytes_ += record.body.remaining();
      if (cie_bytes_ > 4 * section_.bytes.size()) fail("it overlaps many others");
      auto cie = std::make_unique<Cie>(parser().read_cie(record.body));
      return *(cies_[offset] = std::move(cie));
    } catch (const Error& error) {
      if (surely_a_cie || offset == latest_cie_) throw CorruptCie(kind_, offset, error.what());
      fail("its CIE pointer does not lead to a CIE");
    }
  }

  void add_entry(const Record& record, uint64_t offset, uint64_t cie) {
    const Range range = read_fde(record, cie_at(cie)).range;
    // Linkers leave the FDEs of discarded functions at zero or at all ones.
    if (range.begin == range.end) empty_entries_.push_back(range.begin);
    if (range.begin == range.end || range.begin == 0) return;
    if (!latest_code_.contains(range.begin)) {
      const Segment* code = find_containing(elf_.code(), range.begin);
      // That of a signal trampoline starts a byte early, which may be before the section.
      if (code == nullptr) code = find_containing(elf_.code(), range.begin + 1);
      if (code == nullptr) return;
      latest_code_ = code->range;
    }
    const bool fits = range.size() <= latest_code_.end - range.begin ||
                      range.size() <= elf_.bytes_at(range.begin).size();
    entries_.push_back({{range.begin, fits ? range.end : range.begin}, offset});
  }

  // Returns how many FDEs it met. No record may run over one of the `known` FDEs, and the scan
  // resumes at the next of them when it loses its way.
  size_t scan(const std::vector<EhFrameHdr::Item>& known) {
    entries_.clear();
    damage_.clear();
    empty_entries_.clear();
    times_pointed_at_.clear();
    size_t count = 0;
    auto next = known.begin();
    for (uint64_t offset = 0; contents_.size() - offset >= 4;) {
      Address function = 0;
      for (; next != known.end() && next->fde <= address_ + offset; ++next) {
        if (next->fde == address_ + offset) function = next->function;
      }
      const uint64_t limit =
          next == known.end() ? contents_.size() : std::min(next->fde - address_, contents_.size());
      if (ByteReader(contents_, offset).u32() == 0 && function == 0) {
        if (!bounded_) contents_ = contents_.first(offset + 4);
        offset = std::min(offset + 4, limit);
        continue;
      }
      // After a fault, trust the index, if there is one, over the record's own length.
      uint64_t resume = limit;
      try {
        const Record record = read_record(offset);
        const uint64_t end = record.body.offset() + record.body.remaining();
        if (end > limit) fail("it runs over the next FDE");
        if (known.empty()) resume = end;
        if (record.cie) {
          add_entry(record, offset, *record.cie);
          ++count;
        } else if (function != 0) {
          fail("it has the id of a CIE");
        } else {
          latest_cie_ = offset;
        }
        resume = end;
      } catch (const CorruptCie&) {
        throw;
      } catch (const Error& error) {
        if (offset == 0) throw CorruptCie(kind_, offset, error.what());
        add_damage(function, offset, error.what(), resume == contents_.size());
      }
      offset = resume;
    }
    return count;
  }

  void add_damage(Address function, uint64_t offset, std::string_view cause, bool ends_scan) {
    constexpr size_t kMaxDamage = 10'000;
    if (damage_.size() == kMaxDamage) fail("corrupt .{}: {}", name_of(kind_), damage_[0].reason);
    damage_.push_back(
        {function, fmt::format("corrupt FDE at .{}+{:#x}: {}{}", name_of(kind_), offset, cause,
                               ends_scan ? "; nothing after it was read" : "")});
  }

  void end_after(Address last_fde) {
    const ByteReader body = read_record(last_fde - address_).body;
    contents_ = contents_.first(body.offset() + body.remaining());
    bounded_ = true;
  }

  void sort_entries() {
    // Linkers keep the order of their inputs, so all but a few cold parts are in order already.
    std::vector<Entry> strays;
    Address highest = 0;
    std::erase_if(entries_, [&](const Entry& entry) {
      highest = std::max(highest, entry.range.begin);
      if (entry.range.begin < highest) strays.push_back(entry);
      return entry.range.begin < highest;
    });
    const auto before = [](const Entry& a, const Entry& b) {
      return std::pair(a.range.begin, a.offset) < std::pair(b.range.begin, b.offset);
    };
    std::ranges::sort(strays, before);
    const auto middle = entries_.insert(entries_.end(), strays.begin(), strays.end());
    std::ranges::inplace_merge(entries_, middle, before);
    std::ranges::sort(empty_entries_);
    // An FDE with an impossible length is taken to reach the next one, and fails when it is read.
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (!entry->range.empty()) continue;
      entry->range.end = first_ending_after(elf_.code(), entry->range.begin)->range.end;
      if (entry + 1 == entries_.end()) continue;
      entry->range.end = std::clamp(entry[1].range.begin, entry->range.begin + 1, entry->range.end);
    }
  }

  // A tool that rewrites code in place, as BOLT does, leaves the old FDE beside the new one. No
  // unwinder sees it, because the index leads to the other.
  void drop_stale_entries(const EhFrameHdr& index) {
    const auto overlap = [](const Entry& a, const Entry& b) { return a.range.end > b.range.begin; };
    if (std::ranges::adjacent_find(entries_, overlap) == entries_.end()) return;
    llvm::DenseMap<uint64_t, Range> by_offset;
    for (const Entry& entry : entries_) by_offset[entry.offset] = entry.range;
    std::erase_if(entries_, [&](const Entry& entry) {
      const uint64_t named = index.fde_for(entry.range.begin).value_or(0) - address_;
      return named != entry.offset && named < contents_.size() &&
             by_offset.lookup(named).contains(entry.range.begin);
    });
  }

  // Reading or judging an entry takes time in proportion to the code that it covers.
  void refuse_heaps_of_entries() const {
    constexpr uint64_t kMaxCoverings = 16;
    uint64_t covered = 0;
    for (const Entry& entry : entries_) covered += entry.range.size();
    if (covered > kMaxCoverings * elf_.file().bytes.size()) {
      fail("the FDEs in .{} overlap so much that they pass the limit of {} times the file's size",
           name_of(kind_), kMaxCoverings);
    }
  }

  const ElfFile& elf_;
  File section_;
  Address address_;
  PointerBases bases_;
  bool bounded_;
  llvm::DenseMap<uint64_t, std::unique_ptr<Cie>> cies_;
  uint64_t cie_bytes_ = 0;
  llvm::DenseMap<uint64_t, unsigned> times_pointed_at_;
  uint64_t latest_cie_ = 0;
  Range latest_code_;
};

// A static program may have neither section headers nor an index. Its first CIE still shows.
std::optional<Address> search_for_eh_frame(const ElfFile& elf) {
  using namespace std::string_view_literals;
  constexpr auto kCieAfterLowLengthByte = "\0\0\0\0\0\0\0\1zR\0"sv;
  for (const Segment& segment : elf.loaded_segments()) {
    const size_t found = as_text(segment.bytes).find(kCieAfterLowLengthByte, 1);
    if (found != std::string_view::npos && found % 4 == 1) return segment.range.begin + found - 1;
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<RowSource> read_eh_frame(const ElfFile& elf) {
  if (const Section* section = elf.find_section(".eh_frame")) {
    return std::make_unique<CfiSection>(elf, Source::eh_frame, elf.contents_of(*section),
                                        section->range.begin, true);
  }
  if (std::ranges::any_of(elf.sections(), [](auto& each) { return !each.name.empty(); })) {
    return nullptr;
  }
  const auto index = EhFrameHdr::find(elf);
  const auto address = index ? index->eh_frame() : search_for_eh_frame(elf);
  if (!address) return nullptr;
  return std::make_unique<CfiSection>(elf, Source::eh_frame, File{{}, elf.bytes_at(*address), {}},
                                      *address, false);
}

std::unique_ptr<RowSource> read_debug_frame(const ElfFile& elf, const ElfFile& holder) {
  const Section* section = holder.find_section(".debug_frame");
  if (section == nullptr) section = holder.find_section(".zdebug_frame");
  if (section == nullptr) return nullptr;
  auto source =
      std::make_unique<CfiSection>(elf, Source::debug_frame, holder.contents_of(*section), 0, true);
  // Go's linker writes these from the table that we read too, and gets more of them wrong.
  if (const std::unique_ptr<RowSource> go = read_gopclntab(elf))
    source->drop_entries_in(go_text(*go));
  return source;
}

}  // namespace unspool
