#include "compiler/opcode.h"

#include <expected>

namespace unspool {
namespace {

static_assert(kSp == UWT_SP && kFp == UWT_FP && kCfa == UWT_CFA && kPc == UWT_PC);
static_assert(kMaxGeneralRegisters == UWT_REGISTERS);

using Kind = Location::Kind;

bool is_plain(const Arch& arch, const Location& location, Kind kind) {
  return location.kind == kind && location.base < arch.general_count &&
         location.vector_granules == 0;
}

// How far below the CFA a slot is, or zero if a plain opcode cannot name it.
template <class Offset>
Offset slot_of(const Location& location) {
  const bool fits = location == Location::memory(kCfa, location.offset) &&
                    std::in_range<Offset>(-int64_t{location.offset});
  return fits ? -location.offset : 0;
}

// Returns false, with `opcode` untouched, unless the row has one of the two common shapes.
bool lower_plain(const Arch& arch, const Row& row, RegisterSet restored, uwt_opcode& opcode) {
  uwt_opcode plain = opcode;
  if (!is_plain(arch, row.cfa, Kind::value) || row.cfa.offset < 0 || row.signal_frame) return false;
  for (const Register reg : restored) {
    if (reg == kFp) {
      plain.slots.fp = slot_of<uint16_t>(row[reg]);
      if (plain.slots.fp == 0) return false;
    } else if (reg == UWT_FP2 && arch.frame_pointers().contains(reg)) {
      plain.fp2_slot = slot_of<uint8_t>(row[reg]);
      if (plain.fp2_slot == 0) return false;
    } else {
      return false;
    }
  }
  plain.slots.ra = slot_of<uint16_t>(row.ra);
  plain.command = UWT_FROM_STACK;
  if (plain.slots.ra == 0) {
    if (!is_plain(arch, row.ra, Kind::value) || row.ra.offset != 0) return false;
    plain.slots.ra = row.ra.base;
    plain.command = UWT_FROM_LINK;
  }
  plain.base = row.cfa.base;
  plain.offset = row.cfa.offset;
  opcode = plain;
  return true;
}

std::expected<uwt_move, Unsupported> move_for(const Arch& arch, Register target,
                                              const Location& location) {
  if (location.kind == Kind::opaque) return std::unexpected(location.why_opaque());
  const bool is_indexed = location.has_index();
  if ((location.base >= arch.general_count && location.base != kCfa && location.base != kPc) ||
      (is_indexed && (location.index >= arch.general_count || location.index == kSp))) {
    return std::unexpected(Unsupported::register_not_general);
  }
  uwt_move move{target, location.base, UWT_NO_LOAD, 0, location.offset, location.addend};
  if (location.reads_memory())
    move.load = location.kind == Kind::plus_slot ? UWT_LOAD_DISTANCE : UWT_LOAD;
  if (!is_indexed && location.vector_granules == 0) return move;

  if (!std::in_range<int16_t>(location.addend))
    return std::unexpected(Unsupported::offset_too_large);
  move.index = is_indexed ? location.index : uint16_t{UWT_VG};
  const auto scale = static_cast<uint16_t>(is_indexed ? location.scale : location.vector_granules);
  move.addend = location.addend << 16 | scale;
  return move;
}

Location location_of(const uwt_move& move) {
  if (move.load == UWT_LOAD_DISTANCE)
    return Location::plus_slot(move.base, move.offset, move.addend);
  Location location = move.load != 0
                          ? Location::memory(move.base, move.offset, uwt_addend_of(&move))
                          : Location::value(move.base, move.offset);
  if (move.index == UWT_VG) {
    location.vector_granules = uwt_scale_of(&move);
  } else if (move.index != 0) {
    location = Location::indexed(location, move.index, uwt_scale_of(&move));
  }
  return location;
}

std::expected<void, Unsupported> lower_moves(const Arch& arch, const Row& row, RegisterSet restored,
                                             Lowered& lowered) {
  uwt_opcode& opcode = lowered.opcode;
  opcode.command = row.signal_frame ? UWT_SIGNAL : UWT_BY_MOVES;
  std::optional<Unsupported> refusal;
  const auto add = [&](Register target, const Location& location) {
    const auto move = move_for(arch, target, location);
    if (move) lowered.moves[opcode.moves++] = *move;
    if (!move && !refusal) refusal = move.error();
  };
  if (is_plain(arch, row.cfa, Kind::value)) {
    opcode.base = row.cfa.base;
    opcode.offset = row.cfa.offset;
  } else {
    add(kCfa, row.cfa);
  }
  for (const Register reg : restored) add(reg, row[reg]);
  add(kPc, row.ra);
  if (refusal) return std::unexpected(*refusal);
  return {};
}

}  // namespace

Lowered Lowered::unsupported(Unsupported reason, Source source) {
  Lowered lowered{};
  lowered.opcode.command = UWT_UNSUPPORTED;
  lowered.opcode.flags = std::to_underlying(source);
  lowered.opcode.base = std::to_underlying(reason);
  return lowered;
}

Lowered Lowered::from_words(std::span<const uint32_t> words) {
  Lowered lowered{};
  std::memcpy(static_cast<void*>(&lowered), words.data(), words.size_bytes());
  return lowered;
}

void lower(const Arch& arch, RegisterSet tracked, const Row& row, Lowered& lowered) {
  uwt_opcode& opcode = lowered.opcode;
  opcode = {};
  opcode.flags = std::to_underlying(row.source) | (row.calls_only ? UWT_CALLS_ONLY : 0);
  if (row.outermost()) {
    opcode.command = UWT_END;
    return;
  }
  if (row.signed_ra) opcode.flags |= UWT_SIGNED_RA;
  opcode.kept = ((tracked - row.moved()) | RegisterSet::of(kSp)).bits();

  // Code that was called through another register returns to a caller which may not have saved its
  // own return address yet.
  const bool keeps_link = arch.link_register && is_plain(arch, row.ra, Kind::value) &&
                          row.ra.base != *arch.link_register &&
                          !row.moved().contains(*arch.link_register);
  if (keeps_link) opcode.kept |= RegisterSet::of(*arch.link_register).bits();

  RegisterSet restored = row.moved() & (row.signal_frame ? arch.general() : tracked);
  restored.erase(kSp);
  if (row.moved().contains(kSp) && row[kSp] != row.cfa) restored.insert(kSp);
  for (const Register reg : restored) {
    if (row[reg].kind == Kind::undefined) restored.erase(reg);
  }
  if (!keeps_link && lower_plain(arch, row, restored, opcode)) return;
  if (const auto result = lower_moves(arch, row, restored, lowered); !result) {
    lowered = Lowered::unsupported(result.error(), row.source);
  }
}

Row raise(const uwt_table& table, const uwt_opcode& opcode) {
  Row row;
  row.source = static_cast<Source>(opcode.flags & UWT_SOURCE_MASK);
  row.calls_only = (opcode.flags & UWT_CALLS_ONLY) != 0;
  row.signed_ra = (opcode.flags & UWT_SIGNED_RA) != 0;
  row.signal_frame = opcode.command == UWT_SIGNAL;
  if (opcode.command == UWT_END) row.ra = Location::undefined();
  if (opcode.command == UWT_UNSUPPORTED)
    row.cfa = Location::opaque(static_cast<Unsupported>(opcode.base));
  if (opcode.command == UWT_NONE || opcode.command >= UWT_END) return row;

  row.cfa = Location::value(opcode.base, opcode.offset);
  for (const Register reg : RegisterSet(table.header->tracked & ~opcode.kept))
    row.set(reg, Location::undefined());
  std::array<uwt_move, UWT_MAX_MOVES> moves{};
  for (const uwt_move& move :
       std::span(moves.data(), uwt_moves_of(&table, &opcode, moves.data()))) {
    const Location location = location_of(move);
    if (move.target == kCfa) {
      row.cfa = location;
    } else if (move.target == kPc) {
      row.ra = location;
    } else {
      row.set(move.target, location);
    }
  }
  return row;
}

}  // namespace unspool
