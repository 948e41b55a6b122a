// A sidecar in memory, for the host. Nothing here allocates or makes a system call.
#pragma once

#include "runtime/lookup.h"
#include "runtime/registers.h"

#ifdef __cplusplus
extern "C" {
#endif

// All zero for a table without stack maps.
struct uwt_safepoints {
  const struct uwt_span* spans;
  const uint32_t* pages;
  const uint16_t* keys;
  const void* sets;
  const uint32_t* root_starts;
  const uint8_t* roots;
  uint32_t span_count;
  struct uwt_safepoint_header header;
};

struct uwt_table {
  const struct uwt_header* header;
  const struct uwt_span* spans;
  uint32_t span_count;
  struct uwt_view view;  // with `pages` at the start of that section
  struct uwt_safepoints safepoints;
};

// Checks the checksum and every index, so that no later call reads out of bounds. `bytes` is
// aligned to 8 and outlives the table. Returns null, or what is wrong.
const char* uwt_open(struct uwt_table* table, const void* bytes, size_t size);

uint64_t uwt_checksum(const void* bytes, size_t size);

// An empty section if the table has none of that kind.
struct uwt_section uwt_get_section(const struct uwt_header* header, enum uwt_section_kind kind);

// The span that holds `address`, or null.
UWT_INLINE const struct uwt_span* uwt_find_span(const struct uwt_span* span, uint32_t count,
                                                unsigned page_bits, uint64_t address) {
  if (count == 0) return NULL;
  for (; count > 1; count -= count / 2) {
    if (span[count / 2].start <= address) span += count / 2;
  }
  return (address - span->start) >> page_bits < span->page_count ? span : NULL;
}

uint64_t uwt_span_size(const struct uwt_table* table, const struct uwt_span* span);
struct uwt_view uwt_span_view(const struct uwt_table* table, const struct uwt_span* span);

// Never null: opcode 0 is UWT_NONE.
const struct uwt_opcode* uwt_lookup(const struct uwt_table* table, uint64_t address);

// Writes what a step with this opcode restores as a list of moves, and returns how many.
unsigned uwt_moves_of(const struct uwt_table* table, const struct uwt_opcode* op,
                      struct uwt_move moves[UWT_MAX_MOVES]);
bool uwt_has_index(const struct uwt_table* table, const struct uwt_opcode* op);  // in any move

// Without `read`, addresses are this process's own.
struct uwt_memory {
  bool (*read)(void* context, uint64_t address, void* buffer, size_t size);
  void* context;
};

// Replaces `regs` with the caller's. After any other status than UWT_OK they mean nothing.
enum uwt_status uwt_step(const struct uwt_table* table, const struct uwt_opcode* opcode,
                         struct uwt_registers* regs, struct uwt_memory* memory);

#ifdef __cplusplus
}
#endif
