// Lays out the members of a LinkedObjects, and applies their relocations.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "formats/object/linked_objects.h"
#include "formats/object/relocation_kinds.h"

namespace unspool {

class Linker {
 public:
  explicit Linker(LinkedObjects& objects);
  ElfFile::Parts link();

 private:
  using Member = LinkedObjects::Member;

  // What the linker adds for one member, just after its code.
  struct Annex {
    Range stubs;      // those made so far; there is room for all
    Address nowhere;  // has no bytes, and stands for data that an instruction cannot reach
  };

  // The relocation in hand.
  struct Site {
    uint32_t member;
    const ObjectSection& section;
    Address address;  // of the section
    const ObjectRelocation& relocation;
    const RelocationKind& kind;
  };

  Address reserve(uint64_t size, uint64_t alignment);
  void place(uint32_t member, uint32_t index);
  void place_member(uint32_t member);
  void place_table(FunctionRef<bool(const ObjectSection&)> is_part, uint32_t segment_type);
  void place_the_rest();
  void add_section(Section section, uint32_t segment_type);

  void define_symbols();
  void relocate(uint32_t member, uint32_t index);
  void apply(const Site& site);
  void apply_branch(const Site& site, int64_t addend);
  int64_t relative_to_base(Address value, RelocationKind::Base base, Address place) const;
  Address address_of(uint32_t member, uint32_t symbol) const;
  Address slot_for(uint32_t member, uint32_t symbol, int64_t addend);
  Address stub_for(uint32_t member, uint32_t symbol, Mode mode);
  void add_pointer(Address place, uint32_t member, uint32_t symbol, int64_t addend);
  std::span<uint8_t> bytes_at(Range range);
  ElfFile::Parts finish();

  LinkedObjects& objects_;
  const Arch& arch_;
  const RelocationKinds& kinds_;
  std::vector<uint8_t> memory_;
  ElfFile::Parts image_;
  std::vector<Annex> annexes_;                       // by member
  std::vector<std::vector<uint8_t>> defined_types_;  // by member and symbol, as its definer has it
  Range got_;
  llvm::DenseMap<std::pair<Address, llvm::StringRef>, Address> slots_;
  llvm::DenseMap<std::pair<uint32_t, unsigned>, Address> stubs_;  // of one member
  llvm::DenseMap<Address, int64_t> high_halves_;                  // of one section, by place
};

// Throws unless the linker can apply every relocation of the object's code and data.
void check_relocations(const ObjectFile& object);

// ".debug_info", also for ".zdebug_info".
std::string debug_name_of(const Section& section);

// `contents` are those of the member's section, decompressed.
void relocate_debug_section(const LinkedObjects::Member& member, uint32_t section,
                            std::span<uint8_t> contents);

}  // namespace unspool
