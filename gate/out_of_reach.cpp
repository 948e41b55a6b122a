#include "gate/out_of_reach.h"

#include <elf.h>

#include "formats/unwind/eh_frame_hdr.h"

namespace unspool {
namespace {

Fault fault_at(const Entry& entry, const RowSource& source) {
  return {{entry.range, Cause::out_of_reach}, entry.range, source.kind()};
}

// Without a table in the index, an unwinder reads every record.
const Entry* first_missed_by_index(const ElfFile& elf, const RowSource& eh_frame) {
  const std::optional<EhFrameHdr> index = EhFrameHdr::find(elf);
  if (!index || index->size() == 0) return nullptr;
  const std::vector<Entry>& entries = eh_frame.entries();
  const auto is_indexed = [&](const Entry& entry) {
    return index->fde_for(entry.range.begin) == index->eh_frame() + entry.offset;
  };
  const auto begin_of = [](const Entry& entry) { return entry.range.begin; };
  for (const Entry& entry : entries) {
    if (std::ranges::none_of(std::ranges::equal_range(entries, entry.range.begin, {}, begin_of),
                             is_indexed))
      return &entry;
  }
  return nullptr;
}

}  // namespace

std::optional<Fault> rows_out_of_reach(const Binary& binary) {
  const auto source_of = [&](Source kind) {
    const auto found = std::ranges::find(binary.sources(), kind, &RowSource::kind);
    return found == binary.sources().end() ? nullptr : *found;
  };
  // An object file is yet to be linked, and where there is exidx, that is what unwinders read.
  if (binary.objects() != nullptr || source_of(Source::exidx) != nullptr) return std::nullopt;

  // A static program needs no index, because its start-up code registers the section.
  const RowSource* eh_frame = source_of(Source::eh_frame);
  const bool needs_index = binary.elf().find_segment(PT_DYNAMIC) != nullptr;
  if (eh_frame != nullptr && !eh_frame->entries().empty() && needs_index &&
      binary.elf().find_segment(PT_GNU_EH_FRAME) == nullptr) {
    return fault_at(eh_frame->entries().front(), *eh_frame);
  }

  const Entry* missed =
      eh_frame == nullptr ? nullptr : first_missed_by_index(binary.elf(), *eh_frame);
  if (missed != nullptr) return fault_at(*missed, *eh_frame);

  const RowSource* debug_frame = source_of(Source::debug_frame);
  if (debug_frame == nullptr) return std::nullopt;
  // Go unwinds by its own table.
  const RowSource* go = source_of(Source::gopclntab);
  for (const Entry& entry : debug_frame->entries()) {
    if (go != nullptr && find_containing(go->entries(), entry.range.begin) != nullptr) continue;
    if (eh_frame == nullptr || find_containing(eh_frame->entries(), entry.range.begin) == nullptr)
      return fault_at(entry, *debug_frame);
  }
  return std::nullopt;
}

}  // namespace unspool
