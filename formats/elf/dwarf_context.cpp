#include "formats/elf/dwarf_context.h"

#include <llvm/DebugInfo/DWARF/DWARFCompileUnit.h>

#include <filesystem>

#include "formats/elf/debug_places.h"
#include "formats/elf/dwarf_guards.h"
#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

using namespace llvm::dwarf;
namespace fs = std::filesystem;

constexpr unsigned kDwarf5 = 5;

fs::path folder_of(const ElfFile& elf) {
  std::error_code ignored;
  return fs::canonical(elf.file().path, ignored).parent_path();
}

}  // namespace

DwarfContext::DwarfContext(const Binary& binary, const ElfFile& holder, DebugSearch search)
    : binary_(binary), holder_(holder), search_(std::move(search)), file_(holder) {}

llvm::DWARFUnit* DwarfContext::unit_at(Address address) {
  if (!spans_) spans_ = file_.read_spans();
  const DwarfFile::Span* span = find_containing(*spans_, address);
  if (span == nullptr) return nullptr;
  const auto [known, is_new] = units_.try_emplace(span->unit, nullptr);
  if (is_new) {
    llvm::DWARFUnit* unit = file_.context().getCompileUnitForOffset(span->unit);
    if (has_sound_first_entry(unit)) known->second = unit;
  }
  return known->second;
}

bool DwarfContext::can_read(llvm::DWARFUnit* unit) {
  const auto [known, is_new] = readable_.try_emplace(unit, false);
  if (is_new) known->second = has_sound_first_entry(unit) && has_sound_entries(*unit);
  return known->second;
}

DwarfFile* DwarfContext::open(const std::string& path) {
  const auto [known, is_new] = others_.try_emplace(path);
  try {
    if (is_new) known->second = std::make_unique<DwarfFile>(search_.open(path));
  } catch (const Error&) {
    return nullptr;  // only names are lost
  }
  return known->second.get();
}

// The link is a path and then a build id.
DwarfFile* DwarfContext::shared_file() {
  if (shared_) return *shared_;
  const Section* link = holder_.find_section(".gnu_debugaltlink");
  if (link == nullptr) return shared_.emplace(nullptr);
  const auto [path, id] = llvm::StringRef(as_text(link->bytes)).split('\0');
  const auto is_it = [&](const fs::path& place) {
    DwarfFile* file = open(place);
    shared_ = file != nullptr && llvm::StringRef(as_text(file->build_id())) == id ? file : nullptr;
    return *shared_ != nullptr;
  };
  std::vector<fs::path> places = places_by_build_id(bytes_of(id), search_);
  places.push_back(folder_of(holder_) / path.str());
  // A package of debug files may be unpacked anywhere.
  for (const fs::path root : search_.roots)
    places.push_back(root / fs::path(path.str()).lexically_relative(DebugSearch().roots[0]));
  if (std::ranges::none_of(places, is_it) && search_.fetch != nullptr)
    is_it(search_.fetch(bytes_of(id)));
  return *shared_;
}

llvm::DWARFUnit* DwarfContext::find_split_unit(llvm::DWARFUnit& skeleton) {
  const llvm::DWARFDie entry = skeleton.getUnitDIE();
  const std::optional<uint64_t> id = skeleton.getDWOId();
  const fs::path name = text_of(entry, {DW_AT_dwo_name, DW_AT_GNU_dwo_name});
  if (!id || name.empty()) return nullptr;
  for (const fs::path& place :
       {fs::path(binary_.file().path + ".dwp"), text_of(entry, DW_AT_comp_dir) / name,
        folder_of(binary_.elf()) / name.filename()}) {
    DwarfFile* file = open(place);
    llvm::DWARFUnit* unit = file == nullptr ? nullptr : file->split_unit(*id);
    if (unit == nullptr) continue;
    // Its addresses stay in the binary, where the linker could fill them in.
    const llvm::DWARFObject& sections = file_.context().getDWARFObj();
    unit->setSkeletonUnit(&skeleton);
    if (const auto base = skeleton.getAddrOffsetSectionBase())
      unit->setAddrOffsetSection(&sections.getAddrSection(), *base);
    if (unit->getVersion() < kDwarf5)
      unit->setRangesSection(&sections.getRangesSection(),
                             entry.getRangesBaseAttribute().value_or(0));
    return unit;
  }
  return nullptr;
}

llvm::DWARFUnit& DwarfContext::entries_of(llvm::DWARFUnit& unit) {
  const auto [known, is_new] = split_units_.try_emplace(&unit, nullptr);
  if (is_new) known->second = find_split_unit(unit);
  return known->second != nullptr ? *known->second : unit;
}

const llvm::DWARFDebugLine::LineTable* DwarfContext::line_table_of(llvm::DWARFUnit& unit) {
  const auto [known, is_new] = line_tables_.try_emplace(&unit, nullptr);
  if (!is_new) return known->second;
  const auto offset = toSectionOffset(unit.getUnitDIE().find(DW_AT_stmt_list));
  if (offset && is_sound_line_header(file_.section("line"), *offset))
    known->second = file_.context().getLineTableForUnit(&unit);
  return known->second;
}

const std::string& DwarfContext::file_of(llvm::DWARFUnit& unit, uint64_t number) {
  const auto [known, is_new] = files_.try_emplace({&unit, number});
  const auto* table = is_new ? line_table_of(unit) : nullptr;
  if (table != nullptr) {
    table->getFileNameByIndex(number, text_of(unit.getUnitDIE(), DW_AT_comp_dir),
                              llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath,
                              known->second);
  }
  return known->second;
}

std::string_view DwarfContext::text_of(const llvm::DWARFDie& entry, llvm::ArrayRef<Attribute> any) {
  const std::optional<llvm::DWARFFormValue> value = entry.find(any);
  if (!value || value->getForm() != DW_FORM_GNU_strp_alt) return toStringRef(value);
  const DwarfFile* shared = shared_file();
  return shared == nullptr ? "" : string_at(as_text(shared->section("str")), value->getRawUValue());
}

llvm::DWARFDie DwarfContext::follow(llvm::DWARFUnit& from, const llvm::DWARFFormValue& reference) {
  const uint64_t offset = reference.getRawUValue();
  llvm::DWARFUnit* unit = nullptr;
  if (reference.getForm() == DW_FORM_ref_addr) {
    unit = from.getUnitVector().getUnitForOffset(offset);
  } else if (reference.getForm() != DW_FORM_GNU_ref_alt) {
    return from.getDIEForOffset(from.getOffset() + offset);
  } else if (DwarfFile* shared = shared_file()) {
    unit = shared->context().getCompileUnitForOffset(offset);
  }
  return can_read(unit) ? unit->getDIEForOffset(offset) : llvm::DWARFDie();
}

// A call refers to the function's abstract entry, and that to its declaration.
std::string_view DwarfContext::function_name_of(llvm::DWARFDie entry) {
  constexpr unsigned kLongestChain = 16;
  std::string_view plain;
  for (unsigned step = 0; step < kLongestChain && entry.isValid(); ++step) {
    const std::string_view mangled = text_of(entry, {DW_AT_linkage_name, DW_AT_MIPS_linkage_name});
    if (!mangled.empty()) return mangled;
    if (plain.empty()) plain = text_of(entry, DW_AT_name);
    const auto next = entry.find({DW_AT_abstract_origin, DW_AT_specification});
    if (!next) break;
    entry = follow(*entry.getDwarfUnit(), *next);
  }
  return plain;
}

}  // namespace unspool
