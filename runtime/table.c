#include "runtime/table.h"

#include "runtime/step.h"

UWT_INLINE bool uwt_read_word(void* memory, uint64_t address, unsigned word_size, uint64_t* word) {
  const struct uwt_memory* reader = memory;
  uint64_t value = 0;
  if (!reader->read(reader->context, address, &value, word_size)) return false;
  *word = value;
  return true;
}

static struct uwt_arena arena_of(const struct uwt_table* table) {
  return (struct uwt_arena){(const uint8_t*)table->header, table->header->size};
}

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
  const struct uwt_span* span = table->spans;
  for (uint32_t count = table->span_count; count > 1; count -= count / 2) {
    if (span[count / 2].start <= address) span += count / 2;
  }
  const struct uwt_arena arena = arena_of(table);
  const struct uwt_opcode* opcode = (const struct uwt_opcode*)(arena.bytes + table->view.opcodes);
  if (table->span_count > 0 && address - span->start < uwt_span_size(table, span)) {
    const struct uwt_view view = uwt_span_view(table, span);
    uwt_find_opcode(arena, &view, address - span->start, &opcode);
  }
  return opcode;
}

unsigned uwt_moves_of(const struct uwt_table* table, const struct uwt_opcode* op,
                      struct uwt_move moves[UWT_MAX_MOVES]) {
  unsigned count = 0;
  if (op->command == UWT_FROM_STACK || op->command == UWT_FROM_LINK) {
    if (op->slots.fp != 0) moves[count++] = (struct uwt_move){UWT_FP, UWT_CFA, 1, -op->slots.fp, 0};
    if (op->fp2_slot != 0)
      moves[count++] = (struct uwt_move){UWT_FP2, UWT_CFA, 1, -op->fp2_slot, 0};
    moves[count++] = op->command == UWT_FROM_LINK
                         ? (struct uwt_move){UWT_PC, op->slots.ra, 0, 0, 0}
                         : (struct uwt_move){UWT_PC, UWT_CFA, 1, -op->slots.ra, 0};
  } else if (op->command == UWT_BY_MOVES || op->command == UWT_SIGNAL) {
    const struct uwt_move* all =
        (const struct uwt_move*)(arena_of(table).bytes + table->view.moves);
    for (; count < uwt_move_count(op); ++count) moves[count] = all[uwt_first_move(op) + count];
  }
  return count;
}

enum uwt_status uwt_step(const struct uwt_table* table, const struct uwt_opcode* opcode,
                         struct uwt_registers* regs, struct uwt_memory* memory) {
  const struct uwt_stepper stepper = {memory, table->header->word_size};
  const struct uwt_arena arena = arena_of(table);
  struct uwt_pending pending;
  return uwt_execute(stepper, opcode, &arena, &table->view.moves, regs, &pending);
}
