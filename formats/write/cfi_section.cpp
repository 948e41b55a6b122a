#include "formats/write/cfi_section.h"

#include <map>

#include "formats/write/cfi_instructions.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;

constexpr uint8_t kCieVersion = 1;
constexpr unsigned kFieldSize = 4;  // of a length, an id, and the pointers that we write

class Editor {
 public:
  Editor(const Arch& arch, const OldCfi& old, bool code_may_shrink)
      : arch_(arch), old_(old), code_may_shrink_(code_may_shrink) {
    if (!old.records.empty()) {
      edited_.old_end = own(old.records.back().place).end;
    } else if (std::ranges::any_of(old.bytes, [](uint8_t byte) { return byte != 0; })) {
      edited_.old_end = old.bytes.size();  // it has records, though none describes any code
    }
    out_.bytes(slice(old.bytes, 0, edited_.old_end));
    absorb_terminators();
  }

  void add(const NewFde& fde) {
    const uint64_t cie = cie_for(fde);
    const uint64_t start = begin_record();
    if (is_eh_frame()) {
      out_.u32(out_.offset() - cie);
    } else {
      leave_hole(Fixup::Kind::own_offset, kFieldSize, cie);
    }
    if (fde.replaces != nullptr) {
      copy(own({fde.replaces->start_field, fde.replaces->instructions}));
      retire(own(fde.replaces->place));
    } else {
      write_range(fde.code);
    }
    encode_steps(fde.basis, fde.steps, code_may_shrink_, edited_.table);
    end_record(start);
    edited_.added.push_back({fde.code, start});
  }

  EditedCfi take() {
    if (out_.offset() >= DW_LENGTH_lo_reserved) fail(".{} would pass 4 GiB", name_of(old_.kind));
    std::ranges::sort(edited_.retired);
    return std::move(edited_);
  }

 private:
  bool is_eh_frame() const { return old_.kind == Source::eh_frame; }
  Range own(Range place) const { return {place.begin - old_.base, place.end - old_.base}; }

  bool has_wide_length(uint64_t record) const {
    return ByteReader(old_.bytes, record).u32() == DW_LENGTH_DWARF64;
  }

  // Those who read the section in order would stop at a terminator, before the new records. As the
  // tail of the record before it, the same zeros are DW_CFA_nop.
  void absorb_terminators() {
    for (size_t i = 0; i + 1 < old_.records.size(); ++i) {
      const Range place = own(old_.records[i].place);
      const uint64_t gap = old_.records[i + 1].place.begin - old_.records[i].place.end;
      if (gap == 0) continue;
      const uint64_t field = place.begin + (has_wide_length(place.begin) ? kFieldSize : 0);
      overwrite(edited_.table.bytes, field, ByteReader(old_.bytes, field).u32() + gap, kFieldSize);
    }
  }

  uint64_t begin_record() {
    out_.u32(0);
    return out_.offset() - kFieldSize;
  }

  void end_record(uint64_t start) {
    out_.align(arch_.word_size);
    overwrite(edited_.table.bytes, start, out_.offset() - start - kFieldSize, kFieldSize);
  }

  void leave_hole(Fixup::Kind kind, uint8_t size, Address target, Address from = 0) {
    edited_.table.fixups.push_back({kind, size, out_.offset(), target, from});
    out_.sized(0, size);
  }

  void copy(Range from) {
    edited_.copies.push_back({from, out_.offset()});
    out_.bytes(slice(old_.bytes, from.begin, from.size()));
  }

  void write_range(Range code) {
    const uint8_t size = is_eh_frame() ? kFieldSize : arch_.word_size;
    leave_hole(is_eh_frame() ? Fixup::Kind::relative : Fixup::Kind::absolute, size, code.begin);
    if (code_may_shrink_) {
      leave_hole(Fixup::Kind::distance, size, code.end, code.begin);
    } else {
      out_.sized(code.size(), size);
    }
    if (is_eh_frame()) out_.uleb(0);  // the size of its augmentation data
  }

  // All of a CIE but its length and its instructions.
  void write_cie_head(ByteWriter out, const CfiBasis& basis, const std::string& letters) const {
    out.u32(is_eh_frame() ? 0 : DW_CIE_ID);
    out.u8(kCieVersion);
    out.c_string(letters);
    out.uleb(basis.code_alignment);
    out.sleb(basis.data_alignment);
    out.u8(basis.return_column);
    if (letters.starts_with('z')) {
      out.uleb(sizeof PointerDecoder::kUsualEncoding);
      out.u8(PointerDecoder::kUsualEncoding);
    }
  }

  void retire(Range place) {
    std::vector<uint8_t> filler;
    ByteWriter out(filler);
    // It may have absorbed a terminator.
    const uint32_t length = ByteReader(edited_.table.bytes, place.begin).u32();
    const uint64_t size = length == DW_LENGTH_DWARF64 ? place.size() : length + kFieldSize;
    out.u32(size - kFieldSize);
    write_cie_head(out, entry_basis(arch_), is_eh_frame() ? "zR" : "");
    if (filler.size() > size) {
      filler.resize(kFieldSize);
      write_cie_head(out, entry_basis(arch_), "");
    }
    if (filler.size() > size) fail("the FDE at offset {:#x} is too short to replace", place.begin);
    filler.resize(size);
    std::ranges::copy(filler, edited_.table.bytes.begin() + static_cast<ptrdiff_t>(place.begin));
    edited_.retired.push_back(place);
  }

  uint64_t cie_for(const NewFde& fde) {
    std::string flags;
    if (fde.is_signal_frame) flags += 'S';
    if (fde.signs_with_key_b) flags += 'B';
    std::optional<uint64_t> model;
    if (fde.replaces != nullptr) {
      model = fde.replaces->cie_offset;
      const Row& stated = fde.replaces->cie->initial.row;
      if (stated.signal_frame == fde.is_signal_frame &&
          (stated.key == SigningKey::b) == fde.signs_with_key_b)
        return *model - old_.base;
    }
    const auto [known, is_new] =
        new_cies_.try_emplace({model, fde.basis.return_column, flags}, out_.offset());
    if (is_new && model) write_cie_like(*model, flags);
    if (is_new && !model) write_cie(fde.basis, flags);
    return known->second;
  }

  void write_cie(const CfiBasis& basis, const std::string& flags) {
    const uint64_t start = begin_record();
    write_cie_head(out_, basis, is_eh_frame() ? "zR" + flags : flags);
    encode_change(basis, {}, basis.initial, out_);
    end_record(start);
  }

  // Neither flag has augmentation data, so only the letters differ.
  void write_cie_like(uint64_t model, const std::string& flags) {
    const auto record = std::ranges::lower_bound(
        old_.records, model, {}, [](const CfiRecord& each) { return each.place.begin; });
    if (record == old_.records.end() || record->place.begin != model ||
        has_wide_length(model - old_.base))
      fail("the CIE at offset {:#x} cannot be copied", model - old_.base);
    const Range place = own(record->place);
    ByteReader in(old_.bytes, place.begin + kFieldSize);
    const uint64_t start = begin_record();
    out_.u32(in.u32());  // the id
    out_.u8(in.u8());    // the version
    std::string letters(in.c_string());
    std::erase_if(letters, [](char letter) { return letter == 'S' || letter == 'B'; });
    out_.c_string(letters + flags);
    copy({in.offset(), place.end});
    end_record(start);
  }

  const Arch& arch_;
  const OldCfi& old_;
  bool code_may_shrink_;
  EditedCfi edited_;
  ByteWriter out_{edited_.table.bytes};
  std::map<std::tuple<std::optional<uint64_t>, uint64_t, std::string>, uint64_t> new_cies_;
};

}  // namespace

EditedCfi edit_cfi(const Arch& arch, const OldCfi& old, std::span<const NewFde* const> fdes,
                   bool code_may_shrink) {
  Editor editor(arch, old, code_may_shrink);
  for (const NewFde* fde : fdes) editor.add(*fde);
  return editor.take();
}

}  // namespace unspool
