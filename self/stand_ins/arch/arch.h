// In place of arch/arch.h: what the readers ask of an Arch, for this machine and as constants.
#pragma once

#include <optional>
#include <span>

#include "arch/row.h"
#include "base/bytes.h"

namespace unspool {

struct SignalTrampoline {
  Bytes code;
  size_t holds_for;
  std::span<const uint32_t> rule;  // the words of a Lowered
};

struct Arch {
  uint16_t elf_machine;
  uint8_t word_size;
  uint8_t instruction_alignment;
  uint8_t general_count;
  uint8_t frame_pointer_count;
  int8_t frame_link;
  bool has_thumb;
  bool signs_return_addresses;
  bool throws_by_exidx;
  uint8_t granule_bytes;
  uint64_t code_address_mask;
  std::optional<uint16_t> dwarf_vector_granules;
  std::optional<Register> link_register;
  Location entry_cfa;
  Location entry_ra;
  Bytes by_dwarf;
  Bytes dwarf_numbers;  // of the general registers
  std::span<const SignalTrampoline> signal_trampolines;

  constexpr RegisterSet general() const { return RegisterSet::first(general_count); }
  constexpr RegisterSet frame_pointers() const {
    return RegisterSet::first(kFp + frame_pointer_count) - RegisterSet::of(kSp);
  }
  std::optional<Register> from_dwarf(uint64_t number) const {
    if (number >= by_dwarf.size() || by_dwarf[number] == kNoRegister) return std::nullopt;
    return by_dwarf[number];
  }
  Row entry_row() const {
    Row row;
    row.cfa = entry_cfa;
    row.ra = entry_ra;
    return row;
  }
};

// kThisArch, which self/describe_archs.cpp writes from the real descriptors.
#include "archs.inc"

}  // namespace unspool
