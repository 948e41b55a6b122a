#include "formats/elf/dwarf_context.h"

#include <llvm/DebugInfo/DWARF/DWARFCompileUnit.h>
#include <llvm/Support/MemoryBuffer.h>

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

// LLVM takes an unknown form here to be impossible, and believes any count of files.
bool has_sound_header(Bytes section, uint64_t offset) try {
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

}  // namespace

DwarfContext::DwarfContext(const ElfFile& holder) {
  // Only these sections are decompressed; the others can be several times as large.
  for (const std::string name : {"abbrev", "addr", "aranges", "info", "line", "line_str", "ranges",
                                 "rnglists", "str", "str_offsets"}) {
    const Section* section = holder.find_section(".debug_" + name);
    if (section == nullptr) section = holder.find_section(".zdebug_" + name);
    if (section == nullptr) continue;
    try {
      const Bytes bytes = contents_.emplace_back(holder.contents_of(*section)).bytes;
      sections_["debug_" + name] = llvm::MemoryBuffer::getMemBuffer(as_text(bytes), "", false);
      if (name == "line") line_section_ = bytes;
    } catch (const Error&) {
      continue;
    }
  }
  context_ =
      llvm::DWARFContext::create(sections_, holder.arch().word_size,
                                 /*isLittleEndian=*/true, llvm::consumeError, llvm::consumeError);
}

llvm::DWARFUnit* DwarfContext::unit_at(Address address) {
  llvm::DWARFUnit* unit = context_->getCompileUnitForCodeAddress(address);
  if (unit == nullptr) return nullptr;
  const llvm::DWARFDie entry = unit->getUnitDIE();
  return entry.isValid() && !entry.isNULL() ? unit : nullptr;
}

const llvm::DWARFDebugLine::LineTable* DwarfContext::line_table_of(llvm::DWARFUnit& unit) {
  const auto [known, is_new] = line_tables_.try_emplace(&unit, nullptr);
  if (!is_new) return known->second;
  const auto offset = toSectionOffset(unit.getUnitDIE().find(DW_AT_stmt_list));
  if (offset && has_sound_header(line_section_, *offset))
    known->second = context_->getLineTableForUnit(&unit);
  return known->second;
}

const std::string& DwarfContext::file_of(llvm::DWARFUnit& unit, uint64_t number) {
  const auto [known, is_new] = files_.try_emplace({&unit, number});
  const auto* table = is_new ? line_table_of(unit) : nullptr;
  if (table != nullptr) {
    table->getFileNameByIndex(number, toStringRef(unit.getUnitDIE().find(DW_AT_comp_dir)),
                              llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath,
                              known->second);
  }
  return known->second;
}

std::string_view function_name_of(const llvm::DWARFDie& entry) {
  const char* name = entry.getSubroutineName(llvm::DINameKind::LinkageName);
  return name != nullptr ? name : "";
}

}  // namespace unspool
