#include "formats/elf/dwarf_file.h"

#include <llvm/DebugInfo/DWARF/DWARFCompileUnit.h>
#include <llvm/DebugInfo/DWARF/DWARFDebugArangeSet.h>
#include <llvm/Support/MemoryBuffer.h>

#include <set>

#include "formats/elf/dwarf_guards.h"
#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

// Only these are decompressed; the others can be several times as large.
constexpr std::array kWanted{"abbrev",   "addr",   "aranges",  "cu_index", "info",       "line",
                             "line_str", "ranges", "rnglists", "str",      "str_offsets"};

template <class Layout>
std::vector<Section> read_sections(Bytes bytes) {
  const auto elf = parse_elf<Layout>(bytes);
  const std::string_view names = string_table(elf, elf.getHeader().e_shstrndx);
  std::vector<Section> sections;
  for (const auto& header : value_or_fail(elf.sections())) {
    if (header.sh_type == llvm::ELF::SHT_NOBITS) continue;
    sections.push_back({string_at(names, header.sh_name),
                        {},
                        slice(bytes, header.sh_offset, header.sh_size),
                        header.sh_type,
                        header.sh_flags});
  }
  return sections;
}

}  // namespace

DwarfFile::DwarfFile(const ElfFile& holder) {
  read(holder.sections(), holder.arch().word_size,
       [&](const Section& section) { return holder.contents_of(section); });
}

DwarfFile::DwarfFile(const File& file) : contents_{file} {
  const unsigned word_size = word_size_of_elf(file.bytes);
  std::vector<Section> sections = word_size == 4 ? read_sections<llvm::object::ELF32LE>(file.bytes)
                                                 : read_sections<llvm::object::ELF64LE>(file.bytes);
  const auto note = std::ranges::find(sections, ".note.gnu.build-id", &Section::name);
  if (note != sections.end()) build_id_ = find_note(note->bytes, "GNU", llvm::ELF::NT_GNU_BUILD_ID);
  // Each type unit of a .dwo file has a section of the same name as the compile unit's, before it.
  std::ranges::reverse(sections);
  read(sections, word_size,
       [&](const Section& section) { return decompressed(file, section, word_size); });
}

void DwarfFile::read(std::span<const Section> sections, unsigned word_size,
                     llvm::function_ref<File(const Section&)> contents_of) {
  std::vector<std::pair<const Section*, std::string>> wanted;
  for (const Section& section : sections) {
    llvm::StringRef name = section.name;
    if (section.bytes.empty() || !(name.consume_front(".debug_") || name.consume_front(".zdebug_")))
      continue;
    llvm::StringRef stem = name;
    stem.consume_back(".dwo");
    const std::string key = "debug_" + name.str();
    if (llvm::is_contained(kWanted, stem) && sections_.try_emplace(key).second)
      wanted.emplace_back(&section, key);
  }
  std::vector<File> contents(wanted.size());
  const auto read_one = [&](size_t index, unsigned /*worker*/) {
    try {
      contents[index] = contents_of(*wanted[index].first);
    } catch (const Error&) {
      contents[index].bytes = bytes_of(std::string_view(""));
    }
  };
  if (std::ranges::any_of(
          wanted, [](auto& each) { return each.first->flags & llvm::ELF::SHF_COMPRESSED; })) {
    parallel_for(wanted.size(), read_one);
  } else {
    for (size_t index = 0; index < wanted.size(); ++index) read_one(index, 0);
  }
  for (size_t index = 0; index < wanted.size(); ++index) {
    const Bytes bytes = contents_.emplace_back(contents[index]).bytes;
    sections_[wanted[index].second] = llvm::MemoryBuffer::getMemBuffer(as_text(bytes), "", false);
  }
  context_ = llvm::DWARFContext::create(sections_, word_size, /*isLittleEndian=*/true,
                                        llvm::consumeError, llvm::consumeError);
}

std::vector<DwarfFile::Span> DwarfFile::read_spans() {
  std::vector<Span> spans;
  const auto add = [&](Range range, uint64_t unit) {
    // Linkers leave discarded functions at zero.
    if (range.begin != 0 && range.begin < range.end) spans.push_back({range, unit});
  };
  // The index saves opening each unit, but clang leaves its units out.
  std::set<uint64_t> indexed;
  const llvm::DWARFDataExtractor index(as_text(section("aranges")), /*IsLittleEndian=*/true, 0);
  llvm::DWARFDebugArangeSet set;
  for (uint64_t offset = 0; index.isValidOffset(offset);) {
    if (llvm::errorToBool(set.extract(index, &offset, llvm::consumeError))) break;
    indexed.insert(set.getCompileUnitDIEOffset());
    for (const auto& each : set.descriptors())
      add({each.Address, each.getEndAddress()}, set.getCompileUnitDIEOffset());
  }
  for (const auto& unit : context_->compile_units()) {
    if (indexed.contains(unit->getOffset()) || !has_sound_first_entry(unit.get())) continue;
    const auto ranges = llvm::expectedToStdOptional(unit->collectAddressRanges());
    for (const auto& each : ranges.value_or(llvm::DWARFAddressRangesVector()))
      add({each.LowPC, each.HighPC}, unit->getOffset());
  }
  std::ranges::sort(spans, {},
                    [](const Span& each) { return std::pair(each.range.begin, each.unit); });
  std::vector<Span> disjoint;
  for (Span span : spans) {
    if (!disjoint.empty()) span.range.begin = std::max(span.range.begin, disjoint.back().range.end);
    if (span.range.begin < span.range.end) disjoint.push_back(span);
  }
  return disjoint;
}

llvm::DWARFUnit* DwarfFile::split_unit(uint64_t id) {
  if (!is_searchable_) {
    const Bytes index = section("cu_index");
    const auto is_sound = [](const auto& unit) { return has_sound_first_entry(unit.get()); };
    is_searchable_ = index.empty() ? llvm::all_of(context_->dwo_compile_units(), is_sound)
                                   : is_sound_unit_index(index) && context_->getCUIndex();
  }
  llvm::DWARFUnit* unit = *is_searchable_ ? context_->getDWOCompileUnitForHash(id) : nullptr;
  return has_sound_first_entry(unit) ? unit : nullptr;
}

Bytes DwarfFile::section(std::string_view name) const {
  const auto found = sections_.find(fmt::format("debug_{}", name));
  return found == sections_.end() ? Bytes() : bytes_of(found->second->getBuffer());
}

}  // namespace unspool
