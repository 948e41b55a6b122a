// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
// The layout of a sidecar, which docs/format.md explains. Little-endian, and used in place.
#pragma once

#include <stdint.h>

#define UWT_MAGIC "\x89UWT\r\n\x1a\n"

enum {
  UWT_FIRST_VERSION = 1,
  UWT_VERSION = 2,  // only a table with an index or UWT_LOAD_DISTANCE in a move needs it
  UWT_SECTION_ALIGNMENT = 8,
  UWT_MIN_PAGE_SHIFT = 8,
  UWT_MAX_PAGE_SHIFT = 12,
  UWT_PATTERN_REACH = 16,  // the last position at which a pattern's row can start
  UWT_PATTERN_ROWS = 8,
  UWT_MAX_CHAIN_LINKS = 1 << 16,
  UWT_MAX_IDS = 1 << 16,  // opcodes and patterns together
  UWT_MOVE_COUNT_BITS = 6,
};

// Indices into the register file, and three names that only a move can use.
enum { UWT_SP = 0, UWT_FP = 1, UWT_FP2 = 2, UWT_REGISTERS = 32 };
enum { UWT_VG = 60, UWT_CFA = 61, UWT_PC = 62 };
enum { UWT_MAX_MOVES = UWT_REGISTERS + 2 };

enum uwt_section_kind {
  UWT_BUILD_ID,  // bytes
  UWT_SPANS,     // struct uwt_span
  UWT_PAGES,     // uint32_t: the index of the last entry before the page
  UWT_KEYS,      // uint16_t for each entry: its position in the page, then the high bits of its id
  UWT_TAILS,     // uint8_t for each entry: the low bits of its id
  UWT_PATTERNS,  // uint64_t: see uwt_pattern_link()
  UWT_CHAINS,    // uint16_t: opcode ids
  UWT_OPCODES,   // struct uwt_opcode
  UWT_MOVES,     // struct uwt_move
  // Only a binary with stack maps has the rest.
  UWT_SAFEPOINTS,       // struct uwt_safepoint_header
  UWT_SAFEPOINT_SPANS,  // struct uwt_span
  UWT_SAFEPOINT_PAGES,  // uint32_t: the index of the first record from the page on
  UWT_SAFEPOINT_KEYS,   // uint16_t for each record: its offset in the page
  UWT_SAFEPOINT_SETS,   // for each record, 1 + the id of its root set, or 0 if it is no statepoint
  UWT_ROOT_STARTS,      // uint32_t: where each root set starts, and where the last one ends
  UWT_ROOTS,            // bytes: each set is a count, then values; see enum uwt_value_tag
  UWT_RECORD_DETAILS,   // bytes: all else about the records, which no walk needs
  UWT_SECTION_KINDS,
};

struct uwt_section {
  uint32_t offset;
  uint32_t size;
};

enum uwt_header_flags {
  UWT_ID_IS_CONTENT_HASH = 1,  // the binary has no build id
  UWT_STACK_MAP_DAMAGED = 2,   // the binary has safepoints that the table lacks
};

// A directory of `section_count` sections follows, indexed by kind. Readers skip unknown kinds.
struct uwt_header {
  char magic[8];
  uint32_t version;
  uint32_t size;        // of the whole file
  uint64_t checksum;    // XXH3-64 of every byte after this field
  uint64_t recipe;      // a hash of the compiler version, options and sources that made the table
  uint64_t pc_mask;     // turns a saved return address into a code address
  uint64_t image_base;  // the link-time address of the binary's first byte
  uint32_t tracked;     // the registers that an ordinary step recovers, a bit for each
  uint32_t functions;
  uint32_t rows;
  uint32_t unsupported_rows;
  uint32_t repaired_functions;
  uint16_t machine;  // e_machine
  uint16_t section_count;
  uint8_t word_size;
  uint8_t code_shift;  // a position is (address - span start) >> code_shift
  uint8_t page_shift;  // a page is 1 << page_shift positions
  uint8_t flags;
  uint32_t register_count;
  uint8_t dwarf_numbers[UWT_REGISTERS];  // of each index in the register file
};

// A stretch of addresses with pages of its own. Addresses outside every span have no rule.
struct uwt_span {
  uint64_t start;
  uint32_t first_page;
  uint32_t page_count;
};

enum uwt_command {
  UWT_NONE,         // no information
  UWT_FROM_STACK,   // the return address is at cfa - slots.ra
  UWT_FROM_LINK,    // the return address is in regs[slots.ra]
  UWT_BY_MOVES,     // anything else: a list of moves
  UWT_SIGNAL,       // moves that restore an interrupted context
  UWT_END,          // the outermost frame
  UWT_UNSUPPORTED,  // `base` holds the reason
};

enum uwt_opcode_flags {
  UWT_SOURCE_MASK = 7,
  UWT_CALLS_ONLY = 8,
  UWT_SIGNED_RA = 16,
};

// cfa = regs[base] + offset. The caller's stack pointer is the CFA unless a move says otherwise.
struct uwt_opcode {
  uint8_t command;
  uint8_t flags;
  uint8_t base;
  uint8_t fp2_slot;  // as slots.fp, for a second frame pointer
  int32_t offset;    // negative only with moves
  uint32_t kept;     // the registers that still hold the caller's value
  union {
    struct {
      uint16_t ra;
      uint16_t fp;  // the caller's frame pointer is at cfa - fp, unless this is zero
    } slots;
    uint32_t moves;  // first << UWT_MOVE_COUNT_BITS | count
  };
};

enum uwt_load {
  UWT_NO_LOAD,
  UWT_LOAD,
  UWT_LOAD_DISTANCE,  // regs[base] is added to what is loaded
};

// target = regs[base] + offset, or with `load`, *(regs[base] + offset) + addend. Every move of a
// list reads the callee's registers. A move to UWT_CFA comes first, and overrides the opcode's CFA.
// With an index, which is a register or UWT_VG, regs[index] * scale is added to the offset.
struct uwt_move {
  uint8_t target;
  uint8_t base;
  uint8_t load;
  uint8_t index;  // zero for none: the stack pointer is never an index
  int32_t offset;
  int32_t addend;  // with an index, the low half is the scale and the high half the addend
};

static inline int16_t uwt_scale_of(const struct uwt_move* move) { return (int16_t)move->addend; }
static inline int32_t uwt_addend_of(const struct uwt_move* move) {
  return move->index != 0 ? move->addend >> 16 : move->addend;
}

struct uwt_safepoint_header {
  uint8_t page_shift;  // a page is 1 << page_shift bytes
  uint8_t set_size;    // of an element of UWT_SAFEPOINT_SETS: 2 or 4
};

enum uwt_value_kind { UWT_IN_REGISTER, UWT_SUM, UWT_IN_MEMORY, UWT_CONSTANT };

// When a walk visits a root's slot. A base must not move before what is derived from it has.
enum uwt_turn {
  UWT_NEVER,  // a constant, or a slot that the set has named before
  UWT_DERIVED,
  UWT_DERIVED_BASE,  // derived in one root, and the base of another
  UWT_BASE,
};

// A value is one of these bytes, then LEB128 numbers: a DWARF register and a size where the tag
// says so, and last a signed offset or constant. A root is its base, then perhaps a derived value.
enum uwt_value_tag {
  UWT_KIND_MASK = 3,
  UWT_HAS_REGISTER = 4,  // else it is the stack pointer, or for a constant none
  UWT_HAS_SIZE = 8,      // else it is 8
  UWT_IN_WORDS = 16,     // the last number is to be multiplied by 8
  UWT_HAS_DERIVED = 32,
  UWT_TURN_SHIFT = 6,
};
