// A linked file gets its new tables in new segments.
//
// The old .eh_frame stays loaded, because code may have its address: a static program registers it
// at start-up, and libgcc searches what is registered first. The FDEs that were replaced are
// emptied there, so that search fails for them, and goes on to the new index.
#include "patcher/linked.h"

#include "formats/unwind/sframe_format.h"
#include "formats/write/cfi_instructions.h"
#include "formats/write/eh_frame.h"
#include "formats/write/new_segment.h"
#include "patcher/read_back.h"
#include "patcher/sframe_rows.h"

namespace unspool {
namespace {

Loading loading_of(const ElfFile& elf) {
  const bool has_interpreter = elf.find_segment(PT_INTERP) != nullptr;
  const bool is_pie = (elf.dynamic_value(DT_FLAGS_1).value_or(0) & DF_1_PIE) != 0;
  if (has_interpreter || is_pie || !elf.position_independent()) return Loading::program;
  return elf.entry() != 0 && elf.is_program() ? Loading::dynamic_linker : Loading::library;
}

// Unwinders find the FDEs of a file that is loaded dynamically through the index alone.
bool lacks_index(const Binary& binary, const Plan& plan) {
  return plan.eh_frame.source != nullptr && !plan.eh_frame.source->entries().empty() &&
         !binary.arch().throws_by_exidx && binary.elf().find_segment(PT_DYNAMIC) != nullptr &&
         binary.elf().find_segment(PT_GNU_EH_FRAME) == nullptr;
}

// DW_CFA_set_loc holds a pointer, so an FDE that uses it is encoded again when it moves.
void reencode_unmovable_fdes(SectionPlan& section) {
  std::vector<const CfiRecord*> replaced;
  for (const NewFde& fde : section.fdes) replaced.push_back(fde.replaces);
  std::ranges::sort(replaced);
  for (const CfiRecord& record : section.records) {
    if (record.cie == nullptr || record.code.empty()) continue;
    const Bytes instructions =
        section.source->contents().first(record.place.end).subspan(record.instructions);
    if (!as_text(instructions).contains(llvm::dwarf::DW_CFA_set_loc) ||
        std::ranges::binary_search(replaced, &record))
      continue;
    DecodedFde decoded = decode_fde(*section.source, record);
    if (!decoded.holds_addresses) continue;
    const Row& stated = record.cie->initial.row;
    section.fdes.push_back({record.code, std::move(decoded.basis), std::move(decoded.steps),
                            stated.signal_frame, stated.key == SigningKey::b, &record});
  }
}

// eu-elflint takes a relocation to write as many bytes as its symbol has, and objects if those
// reach into a read-only segment.
Address end_of_relocated(const Binary& binary) {
  Address end = 0;
  for (const Relocation& relocation : binary.relocations()) {
    if (relocation.symbol.empty() || relocation.target == 0) continue;
    const Address target = binary.arch().code_address(relocation.target).address;
    for (const Symbol& symbol : std::ranges::equal_range(
             binary.symbols(), target, {}, [](const Symbol& each) { return each.range.begin; }))
      end = std::max(end, relocation.place + symbol.range.size() + 1);
  }
  return end;
}

class Writer {
 public:
  Writer(const Binary& binary, const Plan& plan) : binary_(binary), plan_(plan) {}

  std::vector<uint8_t> write(bool adds_segments, std::optional<Table> sframe = std::nullopt) {
    ElfEditor elf(binary_.file().bytes);
    // An installer or a packed script finds such data by its offset, or from the end of the file.
    if (elf.appended_bytes != 0)
      fail("it has {} bytes appended to it, which would not survive", elf.appended_bytes);
    if (!plan_.debug_frame.fdes.empty()) {
      Table table = edit_cfi(arch_, plan_.debug_frame.old(), plan_.debug_frame.all_fdes()).table;
      table.resolve(0, arch_.word_size);
      elf.set_debug_section(".debug_frame", std::move(table.bytes));
    }
    if (adds_segments) add_loaded_tables(elf, std::move(sframe));
    return std::move(elf).write();
  }

  bool needs_recent_kernel = false;

 private:
  void add_loaded_tables(ElfEditor& elf, std::optional<Table> sframe) {
    const CfiSource* source = plan_.eh_frame.source;
    EditedCfi edited = edit_cfi(arch_, plan_.eh_frame.old(), plan_.eh_frame.all_fdes());
    ByteWriter(edited.table.bytes).u32(0);  // the terminator
    const std::vector<EditedCfi::Added> index =
        index_of(source == nullptr ? std::span<const Entry>() : source->entries(), edited);

    std::array<NewSection, 3> sections{
        {{".sframe", sframe::kSectionType, sframe::kSegmentType, sframe ? sframe->bytes.size() : 0},
         {".eh_frame", SHT_PROGBITS, PT_NULL, edited.table.bytes.size()},
         {".eh_frame_hdr", SHT_PROGBITS, PT_GNU_EH_FRAME, size_of_eh_frame_hdr(index.size())}}};
    const Loading loading = loading_of(binary_.elf());
    const bool is_padded = add_segments(elf, loading, end_of_relocated(binary_),
                                        std::span(sections).subspan(sframe ? 0 : 1));
    needs_recent_kernel = !is_padded && loading != Loading::library;

    const auto& [sframe_section, frames, header] = sections;
    if (sframe) {
      sframe->resolve(sframe_section.address, arch_.word_size);
      store(elf, sframe_section, sframe->bytes);
    }
    if (source != nullptr) {
      move_eh_frame(*source, plan_.eh_frame.old(), frames.address, edited);
      empty_replaced_fdes(elf, *source);
    }
    edited.table.resolve(frames.address, arch_.word_size);
    store(elf, frames, edited.table.bytes);
    store(elf, header, make_eh_frame_hdr(index, header.address, frames.address, arch_.word_size));
  }

  static void store(ElfEditor& elf, const NewSection& section, Bytes contents) {
    std::ranges::copy(contents, elf.image.begin() + static_cast<ptrdiff_t>(section.offset));
  }

  void empty_replaced_fdes(ElfEditor& elf, const CfiSource& source) const {
    const Bytes loaded = binary_.bytes_at(source.pointers().section);
    if (loaded.data() != source.contents().data() || loaded.size() < source.contents().size())
      fail("its .eh_frame is not in a segment that is loaded");
    const std::span old = std::span(elf.image).subspan(loaded.data() - binary_.file().bytes.data());
    for (const NewFde& fde : plan_.eh_frame.fdes) {
      if (fde.replaces != nullptr) empty_fde(*fde.replaces, arch_.word_size, old);
    }
  }

  const Binary& binary_;
  const Arch& arch_ = binary_.arch();
  const Plan& plan_;
};

Binary open_output(const Binary& input, Bytes contents) {
  return Binary({input.file().path, contents, nullptr}, {.file = "", .roots = {}});
}

bool has_sframe(const Binary& binary, Table table) {
  const Segment* segment = binary.elf().find_segment(sframe::kSegmentType);
  if (segment == nullptr) return false;
  table.resolve(segment->range.begin, binary.arch().word_size);
  return as_text(segment->bytes).starts_with(as_text(table.bytes));
}

}  // namespace

Patched patch_linked(const Binary& binary, Plan plan, bool adds_sframe) {
  const bool has_repairs = !plan.is_empty() || lacks_index(binary, plan);
  // An .sframe that the file has already would keep the rows that have just been repaired.
  const bool writes_sframe =
      adds_sframe || (!plan.is_empty() && find_source(binary, Source::sframe) != nullptr);
  const bool moves_eh_frame =
      !plan.eh_frame.fdes.empty() || lacks_index(binary, plan) || writes_sframe;
  if (moves_eh_frame) reencode_unmovable_fdes(plan.eh_frame);
  Writer writer(binary, plan);
  Patched patched = plan.summary;
  if (has_repairs) patched.contents = writer.write(moves_eh_frame);
  if (writes_sframe) {
    const Binary repaired =
        open_output(binary, patched.contents ? Bytes(*patched.contents) : binary.file().bytes);
    Table table = make_sframe(binary.arch(), EntryMap(repaired.sources()),
                              std::array{kEveryAddress}, plan.still_wrong,
                              /*is_linked=*/true, patched.sframe.emplace());
    if (patched.contents || !has_sframe(binary, table))
      patched.contents = writer.write(moves_eh_frame, std::move(table));
  }
  if (!patched.contents) return patched;

  const Binary output = open_output(binary, *patched.contents);
  read_back_image(binary, output);
  for (const SectionPlan* section : {&plan.eh_frame, &plan.debug_frame})
    read_back_cfi(plan, *section, find_source(output, section->kind));
  if (moves_eh_frame) read_back_index(output);
  if (patched.sframe) read_back_sframe(output);
  if (writer.needs_recent_kernel)
    patched.warnings.emplace_back("its .bss is so large that it now needs Linux 5.18 or later");
  return patched;
}

}  // namespace unspool
