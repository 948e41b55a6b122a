#include "gate/out_of_reach.h"

#include <elf.h>

namespace unspool {
namespace {

Fault fault_at(const Entry& entry, const RowSource& source) {
  return {{entry.range, Cause::out_of_reach}, entry.range, source.kind()};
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

  const RowSource* debug_frame = source_of(Source::debug_frame);
  if (debug_frame == nullptr) return std::nullopt;
  for (const Entry& entry : debug_frame->entries()) {
    if (eh_frame == nullptr || find_containing(eh_frame->entries(), entry.range.begin) == nullptr)
      return fault_at(entry, *debug_frame);
  }
  return std::nullopt;
}

}  // namespace unspool
