// The disassembly that `dump --disassemble` shows, with the stated and the derived row side by
// side. The derived rows are cut into parts that do not overlap, and those are listed in parallel.
#include "emulator/explain/listing.h"

#include "base/progress.h"
#include "emulator/decode/llvm_mc.h"
#include "emulator/repair/derive.h"

namespace unspool {
namespace {

using Ranges = std::ranges::subrange<DerivedRanges::const_iterator>;

class Lister {
 public:
  Lister(const Image& image, std::span<const Range> shown, std::span<const Range> wrong)
      : program_(image.program),
        extents_(image.extents),
        shown_(shown),
        wrong_(wrong),
        rows_(image.extents) {}

  ListingPart list(const Ranges& ranges) {
    const DerivedRanges derived = reconcile({ranges.begin(), ranges.end()});
    decoder_.trim();
    for (auto each = first_ending_after(derived, shown_.front().begin);
         each != derived.end() && each->range.begin < shown_.back().end;) {
      // One cursor runs through adjacent rows, because an IT block may span them.
      for (Cursor cursor(decoder_, program_, {each->range.begin, each->mode});
           each != derived.end() && each->range.contains(cursor.position().address);) {
        const Located located = cursor.next();
        if (holds(shown_, located.address)) add(located, *each);
        if (located.end() < each->range.end) continue;
        ++each;
        if (each == derived.end() || each->mode != located.mode) break;
      }
    }
    return std::exchange(part_, {});
  }

 private:
  void add(const Located& located, const DerivedRange& derived) {
    if (part_.empty() || !run_.contains(located.address)) {
      rows_.trim(located.address);
      const RangedRow* stated = rows_.at(located.address);
      run_ = derived.range;
      if (stated != nullptr) run_ = run_.clipped_to(stated->range);
      part_.push_back(
          {stated == nullptr ? std::nullopt : std::optional(stated->row),
           derived.row->is_complete() ? std::optional(derived.row->to_row()) : std::nullopt});
      if (stated == nullptr) run_.end = std::min(run_.end, next_entry_after(located.address));
    }
    part_.back().lines.push_back({{located.address, located.end()},
                                  disassembler_.text_of(program_.code_at(located.address), located),
                                  holds(wrong_, located.address)});
  }

  Address next_entry_after(Address address) const {
    const size_t next = extents_.first_ending_after(address);
    return next < extents_.size() ? extents_[next].range.begin : kEveryAddress.end;
  }

  const Program& program_;
  const EntryMap& extents_;
  std::span<const Range> shown_;
  std::span<const Range> wrong_;
  Decoder decoder_{program_};
  Disassembler disassembler_{program_.arch(), program_.extensions()};
  StatedRows rows_;
  ListingPart part_;
  Range run_;  // over which the rows of the last run hold
};

// `sorted` is by start.
std::vector<Ranges> cut_into_parts(const DerivedRanges& sorted) {
  constexpr uint64_t kBytesInPart = 8 << 10;
  std::vector<Ranges> parts;
  auto first = sorted.begin();
  Address end = 0;
  for (auto next = first; next != sorted.end(); ++next) {
    const DerivedRange& each = *next;
    const bool is_apart =
        each.range.begin > end || (each.range.begin == end && each.mode == Mode::standard);
    if (is_apart && each.range.begin - first->range.begin >= kBytesInPart)
      parts.emplace_back(std::exchange(first, next), next);
    end = std::max(end, each.range.end);
  }
  parts.emplace_back(first, sorted.end());
  return parts;
}

}  // namespace

void list_instructions(const Program& program, std::span<const Range> ranges,
                       FunctionRef<void(std::span<const ListingPart>)> visit) {
  // A function is analysed from its start, which only an FDE gives without looking at all the code.
  Image image(program);
  const Region first = image.region_at(ranges.front().begin);
  const Range scope =
      first.is_exact() ? Range{first.range.begin, ranges.back().end} : kEveryAddress;
  const CheckPlan plan = deriving(Derive::everything, CheckPlan::of_own_rows(image));
  Discovery found = discover(image, checking(image, plan), scope);
  const std::vector<Range> wrong = wrong_ranges(image, found.findings);

  DerivedRanges derived;
  for (const Function& function : std::exchange(found.functions, {}))
    std::ranges::move(function.derived.unpack(), std::back_inserter(derived));
  std::ranges::sort(derived, {}, &DerivedRange::range);
  const std::vector<Ranges> parts = cut_into_parts(derived);

  const size_t at_once = size_t{8} * thread_count();
  PerWorker<Lister> listers;
  Progress progress(parts.size());
  for (size_t done = 0; done < parts.size(); done += at_once) {
    std::vector<ListingPart> listed(std::min(at_once, parts.size() - done));
    parallel_for(listed.size(), [&](size_t index, unsigned worker) {
      listed[index] = listers.get(worker, image, ranges, wrong).list(parts[done + index]);
    });
    std::erase_if(listed, [](const ListingPart& part) { return part.empty(); });
    if (!listed.empty()) visit(listed);
    progress.advance(at_once);
  }
}

}  // namespace unspool
