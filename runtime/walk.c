// The public library: the return addresses on a stack.
#include "runtime/cursor.h"

size_t unspool_walk(const unspool_space* space, const unspool_registers* registers, uint64_t* pcs,
                    size_t capacity, unspool_end* end) {
  struct uwt_cursor cursor;
  struct uwt_pending pending;
  uwt_start(&cursor, space, registers);
  enum uwt_status status = UWT_OK;
  size_t depth = 0;
  while (status == UWT_OK && depth < capacity) {
    pcs[depth++] = cursor.regs.pc;
    status = uwt_enter_frame(&cursor);
    if (status != UWT_OK) break;
    const struct uwt_opcode* op =
        uwt_lookup(&cursor.module->table->table, uwt_row_address(&cursor));
    status = uwt_leave_frame(&cursor, op, &pending);
  }
  if (end) *end = (unspool_end)(status == UWT_OK ? UWT_DEPTH_LIMIT : status);
  return depth;
}
