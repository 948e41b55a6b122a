#pragma once

#include "formats/object/linked_objects.h"
#include "formats/write/object_editor.h"
#include "patcher/plan.h"

namespace unspool {

// Writes tables into one object file. Their addresses are those that `objects` gave to its
// sections, and each becomes a relocation.
class MemberWriter {
 public:
  MemberWriter(const LinkedObjects& objects, uint32_t member);

  // `fdes` are those of the plan that describe this member's code.
  void write_cfi(const SectionPlan& plan, std::span<const NewFde* const> fdes);

  void write_sframe(Table table);

  std::vector<uint8_t> finish() && { return std::move(editor_).write(); }

 private:
  using Relocations = std::vector<ObjectEditor::Relocation>;

  uint32_t section_for(const SectionPlan& plan, const NewFde& fde);
  uint64_t base_of(const SectionPlan& plan, uint32_t section) const;
  void edit_section(const SectionPlan& plan, uint32_t section, std::span<const NewFde* const> fdes);
  void store(uint32_t section, Table table, Relocations relocations);
  void relocate(const Fixup& fixup, uint32_t section, Relocations& relocations);

  const LinkedObjects& objects_;
  const LinkedObjects::Member& member_;
  ObjectEditor editor_;
  bool code_may_shrink_;
};

}  // namespace unspool
