#include "formats/elf/source_lines.h"

#include <filesystem>

#include "formats/elf/dwarf_context.h"
#include "formats/elf/inline_index.h"

namespace unspool {

using namespace llvm::dwarf;

SourceLines::SourceLines(const Binary& binary, DebugSearch search)
    : binary_(binary), search_(std::move(search)) {
  for (const ElfFile* file : {binary.debug_file(), &binary.elf()}) {
    for (const char* name : {".debug_line", ".zdebug_line"}) {
      if (file != nullptr && file->find_section(name) != nullptr) holder_ = file;
    }
  }
}

SourceLines::~SourceLines() = default;

DwarfContext* SourceLines::context() {
  if (!context_ && holder_ != nullptr)
    context_ = std::make_unique<DwarfContext>(binary_, *holder_, search_);
  return context_.get();
}

std::optional<SourceLine> SourceLines::at(Address address) {
  llvm::DWARFUnit* unit = context() == nullptr ? nullptr : context_->unit_at(address);
  const auto* table = unit == nullptr ? nullptr : context_->line_table_of(*unit);
  if (table == nullptr) return std::nullopt;
  const uint32_t index =
      table->lookupAddress({address, llvm::object::SectionedAddress::UndefSection});
  if (index >= table->Rows.size() || table->Rows[index].Line == 0) return std::nullopt;
  const std::string& file = context_->file_of(*unit, table->Rows[index].File);
  if (file.empty()) return std::nullopt;
  return SourceLine{file, table->Rows[index].Line};
}

std::vector<Inlining> SourceLines::inlined_at(Address address, bool with_lines) {
  llvm::DWARFUnit* unit = context() == nullptr ? nullptr : context_->unit_at(address);
  InlineIndex* index = unit == nullptr ? nullptr : inlines_of(*unit);
  if (index == nullptr) return {};
  std::vector<Inlining> chain;
  for (const llvm::DWARFDie& entry : index->calls_at(address)) {
    Inlining& inlining = chain.emplace_back(context_->function_name_of(entry));
    if (!with_lines) continue;
    const std::optional<uint64_t> number = toUnsigned(entry.find(DW_AT_call_file));
    const std::string file = number ? context_->file_of(*unit, *number) : "";
    const auto line = static_cast<uint32_t>(toUnsigned(entry.find(DW_AT_call_line), 0));
    if (!file.empty() && line != 0) inlining.call = {file, line};
  }
  return chain;
}

std::vector<Range> SourceLines::stretches_in(Range function) {
  llvm::DWARFUnit* unit = context() == nullptr ? nullptr : context_->unit_at(function.begin);
  const auto* table = unit == nullptr ? nullptr : context_->line_table_of(*unit);
  if (table == nullptr) return {};
  std::vector<Address> cuts;
  if (InlineIndex* index = inlines_of(*unit)) cuts = index->bounds_of_calls(function.begin);
  std::vector<uint32_t> rows;
  table->lookupAddressRange({function.begin, llvm::object::SectionedAddress::UndefSection},
                            function.size(), rows);
  for (const uint32_t row : rows) {
    if (row < table->Rows.size()) cuts.push_back(table->Rows[row].Address.Address);
  }
  cuts.push_back(function.end);
  std::ranges::sort(cuts);
  std::vector<Range> stretches;
  for (const Address cut : cuts) {
    if (cut > function.begin && cut <= function.end)
      stretches.push_back({std::exchange(function.begin, cut), cut});
  }
  return stretches;
}

InlineIndex* SourceLines::inlines_of(llvm::DWARFUnit& unit) {
  std::unique_ptr<InlineIndex>& index = inlines_[&unit];
  if (index) return index.get();
  llvm::DWARFUnit& entries = context_->entries_of(unit);
  if (context_->can_read(&entries)) index = std::make_unique<InlineIndex>(entries);
  return index.get();
}

std::optional<SourceUnit> SourceLines::unit_at(Address address) {
  // The value that DWARF 6 gives to assembly. Assemblers have always used the one for MIPS.
  constexpr uint64_t kAssemblyLanguage = 0x31;
  llvm::DWARFUnit* unit = context() == nullptr ? nullptr : context_->unit_at(address);
  if (unit == nullptr) return std::nullopt;
  const llvm::DWARFDie entry = context_->entries_of(*unit).getUnitDIE();
  const auto text = [&](Attribute attribute) {
    return std::string(context_->text_of(entry, attribute));
  };
  const uint64_t language = toUnsigned(entry.find(DW_AT_language), 0);
  const std::string name = text(DW_AT_name);
  const std::string path =
      std::filesystem::path(context_->text_of(unit->getUnitDIE(), DW_AT_comp_dir)) / name;
  return SourceUnit{name, name.empty() ? "" : path, text(DW_AT_producer),
                    language == DW_LANG_Mips_Assembler || language == kAssemblyLanguage};
}

}  // namespace unspool
