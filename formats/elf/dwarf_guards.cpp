#include "formats/elf/dwarf_guards.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/DebugInfo/DWARF/DWARFDebugAbbrev.h>
#include <llvm/DebugInfo/DWARF/DWARFFormValue.h>

namespace unspool {
namespace {

using namespace llvm::dwarf;

// Throws unless it is one of the forms that DWARF 5 allows in a line table's header.
void skip_header_value(ByteReader& reader, uint64_t form, unsigned offset_size) {
  switch (form) {
    case DW_FORM_string: reader.c_string(); break;
    case DW_FORM_line_strp:
    case DW_FORM_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt: reader.skip(offset_size); break;
    case DW_FORM_udata: reader.uleb(); break;
    case DW_FORM_data1: reader.skip(1); break;
    case DW_FORM_data2: reader.skip(2); break;
    case DW_FORM_data4: reader.skip(4); break;
    case DW_FORM_data8: reader.skip(8); break;
    case DW_FORM_data16: reader.skip(16); break;
    case DW_FORM_block: reader.skip(reader.uleb()); break;
    default: fail("form {:#x} does not belong in a line table", form);
  }
}

// LLVM believes the length of a block, and reads a number that follows it from wherever that ends.
bool entries_stay_inside(llvm::DWARFUnit& unit, uint64_t most) {
  const llvm::DWARFAbbreviationDeclarationSet* shapes = unit.getAbbreviations();
  const llvm::DWARFDataExtractor data = unit.getDebugInfoExtractor();
  const uint64_t end = std::min(unit.getNextUnitOffset(), data.size());
  uint64_t offset = unit.getOffset() + unit.getHeaderSize();
  for (; shapes != nullptr && most > 0 && offset < end; --most) {
    const uint64_t start = offset;
    const uint64_t code = data.getULEB128(&offset);
    if (offset == start) return false;
    if (code == 0) continue;
    const llvm::DWARFAbbreviationDeclaration* shape = shapes->getAbbreviationDeclaration(code);
    if (shape == nullptr) break;  // and so does LLVM
    if (const std::optional<size_t> size = shape->getFixedAttributesByteSize(unit)) {
      offset += *size;
      continue;
    }
    for (const auto& attribute : shape->attributes()) {
      const uint64_t before = offset;
      const bool is_known =
          llvm::DWARFFormValue::skipValue(attribute.Form, data, &offset, unit.getFormParams());
      if (!is_known || offset < before || offset > end) return false;
    }
  }
  return offset <= end;
}

}  // namespace

// LLVM takes an unknown form here to be impossible, and believes any count of files.
bool is_sound_line_header(Bytes section, uint64_t offset) try {
  constexpr unsigned kFirstVersionWithForms = 5;
  constexpr unsigned kFieldsBeforeOpcodeBase = 5;
  ByteReader reader(section, offset);
  const unsigned offset_size = reader.u32() == DW_LENGTH_DWARF64 ? 8 : 4;
  if (offset_size == 8) reader.u64();
  if (reader.u16() < kFirstVersionWithForms) return true;
  const unsigned address_size = reader.u8();
  if (address_size != 4 && address_size != 8) return false;
  reader.u8();  // the size of a segment selector
  reader.skip(offset_size + kFieldsBeforeOpcodeBase);
  const unsigned opcode_base = reader.u8();
  reader.skip(std::max(opcode_base, 1U) - 1);
  for ([[maybe_unused]] const char* list : {"directories", "files"}) {
    std::vector<uint64_t> forms(reader.u8());
    for (uint64_t& form : forms) {
      const uint64_t content = reader.uleb();
      form = reader.uleb();
      const bool is_number = form == DW_FORM_udata || form == DW_FORM_data1 ||
                             form == DW_FORM_data2 || form == DW_FORM_data4 ||
                             form == DW_FORM_data8;
      const bool needs_number = content == DW_LNCT_directory_index ||
                                content == DW_LNCT_timestamp || content == DW_LNCT_size;
      if (needs_number && !is_number) return false;
    }
    if (forms.empty()) return false;
    for (uint64_t count = reader.uleb(); count > 0; --count) {
      for (const uint64_t form : forms) skip_header_value(reader, form, offset_size);
    }
  }
  return true;
} catch (const Error&) {
  return false;
}

// A hash table of units. LLVM needs each unit in one slot, and an empty slot to end a search.
bool is_sound_unit_index(Bytes section) try {
  constexpr uint64_t kMostColumns = 16;
  ByteReader reader(section, sizeof(uint32_t));
  const uint64_t columns = reader.u32();
  const uint64_t units = reader.u32();
  const uint64_t slots = reader.u32();
  if (columns > kMostColumns || units >= slots || !std::has_single_bit(slots)) return false;
  reader.skip(slots * sizeof(uint64_t));
  std::vector<uint64_t> used;
  for (uint64_t slot = 0; slot < slots; ++slot) {
    if (const uint32_t unit = reader.u32(); unit != 0) used.push_back(unit);
  }
  reader.skip((2 * units + 1) * columns * sizeof(uint32_t));
  std::ranges::sort(used);
  return llvm::equal(used, llvm::seq<uint64_t>(1, units + 1));
} catch (const Error&) {
  return false;
}

bool has_sound_first_entry(llvm::DWARFUnit* unit) {
  if (unit == nullptr || !entries_stay_inside(*unit, 1)) return false;
  const llvm::DWARFDie entry = unit->getUnitDIE();
  return entry.isValid() && !entry.isNULL();
}

bool has_sound_entries(llvm::DWARFUnit& unit) { return entries_stay_inside(unit, UINT64_MAX); }

}  // namespace unspool
