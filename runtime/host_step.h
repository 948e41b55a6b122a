// runtime/step.h, as the host compiles it.
#pragma once

#include <string.h>

#include "runtime/step.h"
#include "runtime/table.h"

UWT_INLINE bool uwt_read_word(void* memory, uint64_t address, unsigned word_size, uint64_t* word) {
  const struct uwt_memory* reader = memory;
  uint64_t value = 0;
  if (!reader->read) {
    uintptr_t own;
    memcpy(&own, (const void*)(uintptr_t)address, sizeof own);  // NOLINT(*-no-int-to-ptr)
    value = own;
  } else if (!reader->read(reader->context, address, &value, word_size)) {
    return false;
  }
  *word = value;
  return true;
}

UWT_INLINE struct uwt_arena uwt_arena_of(const struct uwt_table* table) {
  return (struct uwt_arena){(const uint8_t*)table->header, table->header->size};
}

UWT_INLINE enum uwt_status uwt_host_step(const struct uwt_table* table,
                                         const struct uwt_opcode* opcode,
                                         struct uwt_registers* regs, struct uwt_memory* memory,
                                         struct uwt_pending* pending) {
  const struct uwt_stepper stepper = {memory, table->header->word_size};
  const struct uwt_arena arena = uwt_arena_of(table);
  return uwt_execute(stepper, opcode, &arena, &table->view.moves, regs, pending);
}
