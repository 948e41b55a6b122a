// A position on a stack that crosses modules: what the library's two walks share.
#pragma once

#include <elf.h>

#include "runtime/host_step.h"
#include "runtime/unspool.h"

enum { UWT_CACHE_SLOTS = 2048, UWT_MOST_ADDRESS_BITS = 52 };

// See runtime/walk.c.
struct uwt_cache {
  uint64_t shortcuts[UWT_CACHE_SLOTS];
  uint16_t callers[UWT_CACHE_SLOTS + 1];  // the last is for the frame at which a walk comes in
};

struct unspool_table {
  struct uwt_table table;
  size_t mapped_size;  // zero if the bytes are the caller's
  struct uwt_cache* cache;
};

struct uwt_cursor {
  const unspool_space* space;
  const unspool_module* module;  // of the current frame, or null
  struct uwt_memory memory;
  struct uwt_registers regs;
};

UWT_INLINE uint8_t uwt_dwarf_number(const struct uwt_header* header, unsigned index) {
  if (index == UWT_CFA || index == UWT_PC) return index == UWT_CFA ? UNSPOOL_CFA : UNSPOOL_PC;
  return header->dwarf_numbers[index] % UNSPOOL_REGISTER_COUNT;
}

UWT_INLINE const unspool_module* uwt_find_module(const unspool_space* space, uint64_t address) {
  const unspool_module* module = space->modules;
  for (size_t count = space->module_count; count > 1; count -= count / 2) {
    if (module[count / 2].start <= address) module += count / 2;
  }
  return space->module_count > 0 && module->start <= address && address < module->end ? module
                                                                                      : NULL;
}

// Takes up to the first `count` registers of the first frame.
UWT_INLINE void uwt_load_registers(struct uwt_cursor* cursor, const unspool_registers* from,
                                   unsigned count) {
  const struct uwt_header* header = cursor->module->table->table.header;
  uint32_t valid = 0;
  for (unsigned index = 0; index < count && index < header->register_count; ++index) {
    const uint8_t number = uwt_dwarf_number(header, index);
    cursor->regs.values[index] = from->values[number];
    valid |= (from->known >> number & 1) << index;
  }
  cursor->regs.valid = valid;
}

// The table's own mask is for addresses of 48 bits, but a kernel may give them from 36 to 52.
UWT_INLINE void uwt_fit_mask(struct uwt_cursor* cursor, const unspool_registers* from) {
  const struct uwt_header* header = cursor->module->table->table.header;
  if (header->machine != EM_AARCH64) return;
  const uint64_t last = cursor->space->modules[cursor->space->module_count - 1].end - 1;
  const uint64_t highest = last | from->values[uwt_dwarf_number(header, UWT_SP)];
  // A module may be given as all of memory, and a stack pointer may have a tag.
  if (highest >> UWT_MOST_ADDRESS_BITS == 0) cursor->regs.pc_mask = uwt_mask_up_to(highest);
}

// The other registers are left unset: clearing them would take as long as several frames do.
UWT_INLINE void uwt_start(struct uwt_cursor* cursor, const unspool_space* space,
                          const unspool_registers* from, unsigned count) {
  const unspool_module* module = uwt_find_module(space, from->pc);
  const bool has_table = module && module->table;
  cursor->space = space;
  cursor->module = module;
  cursor->memory = (struct uwt_memory){space->read, space->context};
  cursor->regs.pc_mask = has_table ? module->table->table.header->pc_mask : UINT64_MAX;
  if (has_table) uwt_fit_mask(cursor, from);
  cursor->regs.pc = from->pc & cursor->regs.pc_mask;
  cursor->regs.vector_granules = 0;
  cursor->regs.valid = 0;
  cursor->regs.after_call = 0;
  if (has_table) uwt_load_registers(cursor, from, count);
}

// SVE's granule is 8 bytes, and RISC-V's is one.
UWT_INLINE void uwt_set_vector_length(struct uwt_cursor* cursor, size_t bytes) {
  if (!cursor->module || !cursor->module->table) return;
  const bool is_sve = cursor->module->table->table.header->machine == EM_AARCH64;
  cursor->regs.vector_granules = is_sve ? bytes / 8 : bytes;
}

// Finds the current frame's module, and says whether a step can be tried.
UWT_INLINE enum uwt_status uwt_enter_frame(struct uwt_cursor* cursor) {
  const uint64_t address = cursor->regs.pc - cursor->regs.after_call;
  const unspool_module* module = cursor->module;
  if (!module || address - module->start >= module->end - module->start)
    module = cursor->module = uwt_find_module(cursor->space, address);
  if (!module || !module->table) return module ? UWT_NO_RULE : UWT_NO_MODULE;
  return cursor->regs.valid & 1U << UWT_SP ? UWT_OK : UWT_REGISTER_UNKNOWN;
}

// The link-time address whose row holds in the current frame.
UWT_INLINE uint64_t uwt_row_address(const struct uwt_cursor* cursor) {
  return cursor->regs.pc - cursor->regs.after_call - cursor->module->bias;
}

UWT_INLINE enum uwt_status uwt_leave_frame(struct uwt_cursor* cursor, const struct uwt_opcode* op,
                                           struct uwt_pending* pending) {
  struct uwt_registers* regs = &cursor->regs;
  const uint64_t pc = regs->pc;
  const uint64_t sp = regs->values[UWT_SP];
  const enum uwt_status status =
      uwt_host_step(&cursor->module->table->table, op, regs, &cursor->memory, pending);
  if (status != UWT_OK) return status;
  if (regs->pc == pc && regs->values[UWT_SP] == sp) return UWT_CORRUPT_STACK;
  return uwt_is_past_root(regs) ? UWT_ROOT : UWT_OK;
}
