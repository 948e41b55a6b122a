#include "patcher/member.h"

#include "formats/object/relocation_kinds.h"
#include "formats/unwind/sframe_format.h"

namespace unspool {
namespace {

using Base = RelocationKind::Base;
using Operation = RelocationKind::Operation;
using Target = RelocationKind::Target;

// The first that does this to a whole word of data.
std::optional<uint32_t> find_type(const Arch& arch, unsigned size, Base base, Operation operation) {
  for (const auto& [type, kind] : relocation_kinds(arch).by_type) {
    const bool is_word =
        kind.field != nullptr && kind.field->size == size && kind.field->runs[0].count == size * 8;
    const bool is_plain = kind.target == Target::symbol || kind.target == Target::branch_or_symbol;
    if (is_word && is_plain && kind.base == base && kind.operation == operation) return type;
  }
  return std::nullopt;
}

bool is_named(const ElfEditor::Section& section, const SectionPlan& plan) {
  return section.name == plan.name() || section.name == ".z" + plan.name().substr(1);
}

}  // namespace

// Only a linker that shortens code needs relocations that subtract.
MemberWriter::MemberWriter(const LinkedObjects& objects, uint32_t member)
    : objects_(objects),
      member_(objects.members()[member]),
      editor_(member_.object.file().bytes),
      code_may_shrink_(find_type(objects.arch(), 1, Base::none, Operation::subtract)) {}

// Where the section starts in that of the whole archive.
uint64_t MemberWriter::base_of(const SectionPlan& plan, uint32_t section) const {
  return member_.addresses[section] - plan.source->pointers().section;
}

uint32_t MemberWriter::section_for(const SectionPlan& plan, const NewFde& fde) {
  ElfEditor& elf = editor_.elf;
  for (uint32_t index = 0; index < elf.sections.size(); ++index) {
    if (!is_named(elf.sections[index], plan)) continue;
    if (fde.replaces == nullptr && (elf.sections[index].header.sh_flags & SHF_GROUP) == 0)
      return index;
    if (fde.replaces != nullptr && index < member_.addresses.size() &&
        fde.replaces->place.begin - base_of(plan, index) <
            member_.object.sections()[index].range.size())
      return index;
  }
  if (fde.replaces != nullptr) fail("the FDE for some of its code is in another member");
  return elf.add_section(plan.name(), SHT_PROGBITS, plan.kind == Source::eh_frame ? SHF_ALLOC : 0);
}

void MemberWriter::write_cfi(const SectionPlan& plan, std::span<const NewFde* const> fdes) {
  std::map<uint32_t, std::vector<const NewFde*>> by_section;
  std::optional<uint32_t> home;
  for (const NewFde* fde : fdes) {
    if (fde->replaces == nullptr && !home) home = section_for(plan, *fde);
    by_section[fde->replaces == nullptr ? *home : section_for(plan, *fde)].push_back(fde);
  }
  for (const auto& [section, its_fdes] : by_section) edit_section(plan, section, its_fdes);
}

void MemberWriter::edit_section(const SectionPlan& plan, uint32_t section,
                                std::span<const NewFde* const> fdes) {
  OldCfi old{plan.kind};
  File contents;
  if (section < member_.addresses.size()) {
    contents = member_.object.contents_of(section);
    old.bytes = contents.bytes;
  }
  if (plan.source != nullptr && !old.bytes.empty()) {
    const auto start_of = [](const CfiRecord& record) { return record.place.begin; };
    old.base = base_of(plan, section);
    old.records = {
        std::ranges::lower_bound(plan.records, old.base, {}, start_of),
        std::ranges::lower_bound(plan.records, old.base + old.bytes.size(), {}, start_of)};
  }
  EditedCfi edited = edit_cfi(objects_.arch(), old, fdes, code_may_shrink_);

  Relocations before = editor_.relocations_of(section);
  std::ranges::stable_sort(before, {}, &ObjectEditor::Relocation::offset);
  Relocations after;
  for (const ObjectEditor::Relocation& each : before) {
    if (!holds(edited.retired, each.offset)) after.push_back(each);
  }
  for (const EditedCfi::Copy& copy : edited.copies) {
    auto next =
        std::ranges::lower_bound(before, copy.from.begin, {}, &ObjectEditor::Relocation::offset);
    for (; next != before.end() && next->offset < copy.from.end; ++next)
      after.emplace_back(*next).offset += copy.to - copy.from.begin;
  }
  // The terminator that ends a whole program's section stays last.
  if (const Bytes tail = old.bytes.subspan(edited.old_end); !tail.empty()) {
    editor_.move_symbols(section, edited.old_end, edited.table.bytes.size() - edited.old_end);
    ByteWriter(edited.table.bytes).bytes(tail);
  }
  if (editor_.elf.sections[section].name != plan.name()) editor_.elf.rename(section, plan.name());
  store(section, std::move(edited.table), std::move(after));
}

void MemberWriter::write_sframe(Table table) {
  ElfEditor& elf = editor_.elf;
  const std::optional<size_t> old = elf.find_section(".sframe");
  const size_t section = old ? *old : elf.add_section(".sframe", SHT_PROGBITS, SHF_ALLOC);
  elf.sections[section].header.sh_type = sframe::kSectionType;
  store(section, std::move(table), {});
}

void MemberWriter::store(uint32_t section, Table table, Relocations relocations) {
  const bool in_place = editor_.stores_addends_in_place(section);
  for (const Fixup& fixup : table.fixups) {
    relocate(fixup, section, relocations);
    if (in_place) overwrite(table.bytes, fixup.field, relocations.back().addend, fixup.size);
  }
  editor_.set_relocations(section, std::move(relocations));
  ElfEditor::Section& target = editor_.elf.sections[section];
  if ((target.header.sh_flags & SHF_COMPRESSED) != 0)
    target.header.sh_addralign = editor_.elf.word_size();
  target.header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
  target.edit() = std::move(table.bytes);
}

void MemberWriter::relocate(const Fixup& fixup, uint32_t section, Relocations& relocations) {
  const auto add = [&](Base base, Operation operation, uint32_t symbol, uint64_t addend) {
    const std::optional<uint32_t> type = find_type(objects_.arch(), fixup.size, base, operation);
    if (!type)
      fail("{} has no relocation for a field of {} bytes", objects_.arch().name, fixup.size);
    relocations.push_back({fixup.field, *type, symbol, static_cast<int64_t>(addend)});
  };
  if (fixup.kind == Fixup::Kind::own_offset)
    return add(Base::none, Operation::store, editor_.symbol_of_section(section), fixup.target);

  if (fixup.kind == Fixup::Kind::distance) {
    // The target may be the end of the section. Not every linker adds to less than a word here.
    const LinkedObjects::Place from = *objects_.place_of(fixup.from);
    add(Base::none, fixup.size < sizeof(uint32_t) ? Operation::store : Operation::add,
        editor_.label_at(from.section, from.offset + (fixup.target - fixup.from)), 0);
    return add(Base::none, Operation::subtract, editor_.label_at(from.section, from.offset), 0);
  }

  const std::optional<LinkedObjects::Place> place = objects_.place_of(fixup.target);
  if (!place) fail("one of its FDEs starts before its section");
  const Base base = fixup.kind == Fixup::Kind::relative ? Base::place : Base::none;
  if (code_may_shrink_)
    return add(base, Operation::store, editor_.label_at(place->section, place->offset), 0);
  add(base, Operation::store, editor_.symbol_of_section(place->section), place->offset);
}

}  // namespace unspool
