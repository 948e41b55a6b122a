#include "runtime/table.h"

#include "runtime/host_step.h"

struct uwt_section uwt_get_section(const struct uwt_header* header, enum uwt_section_kind kind) {
  if (kind >= header->section_count) return (struct uwt_section){0, 0};
  return ((const struct uwt_section*)(header + 1))[kind];
}

uint64_t uwt_span_size(const struct uwt_table* table, const struct uwt_span* span) {
  return (uint64_t)span->page_count << table->view.page_bits;
}

struct uwt_view uwt_span_view(const struct uwt_table* table, const struct uwt_span* span) {
  struct uwt_view view = table->view;
  view.pages += span->first_page * sizeof(uint32_t);
  return view;
}

const struct uwt_opcode* uwt_lookup(const struct uwt_table* table, uint64_t address) {
  const struct uwt_span* span =
      uwt_find_span(table->spans, table->span_count, table->view.page_bits, address);
  const struct uwt_arena arena = uwt_arena_of(table);
  const struct uwt_opcode* opcode = (const struct uwt_opcode*)(arena.bytes + table->view.opcodes);
  if (span) {
    const struct uwt_view view = uwt_span_view(table, span);
    uwt_find_opcode(arena, &view, address - span->start, &opcode);
  }
  return opcode;
}

unsigned uwt_moves_of(const struct uwt_table* table, const struct uwt_opcode* op,
                      struct uwt_move moves[UWT_MAX_MOVES]) {
  unsigned count = 0;
  if (op->command == UWT_FROM_STACK || op->command == UWT_FROM_LINK) {
    if (op->slots.fp != 0)
      moves[count++] = (struct uwt_move){UWT_FP, UWT_CFA, 1, 0, -op->slots.fp, 0};
    if (op->fp2_slot != 0)
      moves[count++] = (struct uwt_move){UWT_FP2, UWT_CFA, 1, 0, -op->fp2_slot, 0};
    moves[count++] = op->command == UWT_FROM_LINK
                         ? (struct uwt_move){UWT_PC, op->slots.ra, 0, 0, 0, 0}
                         : (struct uwt_move){UWT_PC, UWT_CFA, 1, 0, -op->slots.ra, 0};
  } else if (op->command == UWT_BY_MOVES || op->command == UWT_SIGNAL) {
    const struct uwt_move* all =
        (const struct uwt_move*)(uwt_arena_of(table).bytes + table->view.moves);
    for (; count < uwt_move_count(op); ++count) moves[count] = all[uwt_first_move(op) + count];
  }
  return count;
}

bool uwt_has_index(const struct uwt_table* table, const struct uwt_opcode* op) {
  if (op->command != UWT_BY_MOVES && op->command != UWT_SIGNAL) return false;
  struct uwt_move moves[UWT_MAX_MOVES];
  const unsigned count = uwt_moves_of(table, op, moves);
  for (unsigned i = 0; i < count; ++i) {
    if (moves[i].index != 0) return true;
  }
  return false;
}

enum uwt_status uwt_step(const struct uwt_table* table, const struct uwt_opcode* opcode,
                         struct uwt_registers* regs, struct uwt_memory* memory) {
  struct uwt_pending pending;
  return uwt_host_step(table, opcode, regs, memory, &pending);
}
