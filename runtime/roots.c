// The public library: the roots on a stack.
//
// A root in a callee-saved register is wherever the nearest inner frame spilled that register. So
// beside each register's value, this walk keeps its home: the slot that it will be restored from.
#include "runtime/cursor.h"
#include "runtime/safepoints.h"

// A stack pointer falls only where a walk changes stacks, as at a signal handler, and only there
// can a leaf be a caller.
enum { MAX_FALLS = 64, MAX_FRAMES = 1 << 26 };

struct homes {
  uint32_t known;
  unspool_slot slots[UWT_REGISTERS];
};

struct walk {
  struct uwt_cursor cursor;
  struct homes homes;
  void (*visit)(void* context, const unspool_root* root);
  void* context;
};

static unspool_location location_of(const struct uwt_value* value) {
  const unsigned kind = value->tag & UWT_KIND_MASK;
  if (kind == UWT_CONSTANT) return (unspool_location){.place = UNSPOOL_CONSTANT};
  if (value->dwarf >= UNSPOOL_REGISTER_COUNT || value->number != (int32_t)value->number)
    return (unspool_location){.place = UNSPOOL_UNKNOWN};
  return (unspool_location){kind == UWT_IN_MEMORY ? UNSPOOL_MEMORY : UNSPOOL_VALUE, value->dwarf,
                            value->number, 0};
}

unspool_kind unspool_lookup_safepoint(const unspool_table* table, uint64_t address,
                                      unspool_root_rule* roots, size_t capacity, size_t* count) {
  const uint32_t set = uwt_find_root_set(&table->table, address);
  *count = 0;
  if (set == UWT_NO_SET) return UNSPOOL_NONE;
  if (set == UWT_UNKNOWN_SET) return UNSPOOL_UNSUPPORTED;
  struct uwt_root_set rest = uwt_root_set_at(&table->table, set);
  *count = rest.count;
  struct uwt_root root;
  for (size_t i = 0; i < capacity && uwt_next_root(&rest, &root); ++i)
    roots[i] = (unspool_root_rule){location_of(&root.base), location_of(&root.derived)};
  return UNSPOOL_RULE;
}

static const struct uwt_table* table_of(const struct walk* walk) {
  return &walk->cursor.module->table->table;
}

static bool find_slot(const struct walk* walk, const struct uwt_value* value, unspool_slot* slot) {
  const struct uwt_header* header = table_of(walk)->header;
  unsigned index = 0;
  while (index < header->register_count && header->dwarf_numbers[index] != value->dwarf) ++index;
  if (index == header->register_count) return false;
  if ((value->tag & UWT_KIND_MASK) == UWT_IN_REGISTER) {
    *slot = walk->homes.slots[index];
    return walk->homes.known >> index & 1;
  }
  uint64_t base;
  if (!uwt_get(&walk->cursor.regs, index, &base)) return false;
  *slot = (unspool_slot){.address = base + value->number};
  return true;
}

static bool visit_value(const struct walk* walk, const struct uwt_value* value,
                        const struct uwt_value* base) {
  unspool_root root = {.pc = walk->cursor.regs.pc,
                       .size = value->size,
                       .is_alloca = (value->tag & UWT_KIND_MASK) == UWT_SUM};
  if (!find_slot(walk, value, &root.slot) || !find_slot(walk, base, &root.base)) return false;
  if (walk->visit) walk->visit(walk->context, &root);
  return true;
}

static enum uwt_status visit_frame(const struct walk* walk, const struct uwt_opcode* op) {
  const struct uwt_table* table = table_of(walk);
  const struct uwt_registers* regs = &walk->cursor.regs;
  const uint64_t address = regs->pc - walk->cursor.module->bias;
  const uint32_t set = uwt_find_root_set(table, address);
  if (set == UWT_NO_SET) return UWT_OK;
  if (set == UWT_UNKNOWN_SET) return UWT_UNSUPPORTED_RULE;
  // What follows a call that never returns may be the start of another function.
  if (!regs->after_call && uwt_lookup(table, address - 1) != op) return UWT_OK;

  // The first pass also learns which of the later turns have any root.
  unsigned turns = 1U << UWT_DERIVED;
  for (unsigned turn = UWT_DERIVED; turn <= UWT_BASE; ++turn) {
    if ((turns >> turn & 1) == 0) continue;
    struct uwt_root root;
    for (struct uwt_root_set rest = uwt_root_set_at(table, set); uwt_next_root(&rest, &root);) {
      const struct uwt_value* value = turn == UWT_BASE ? &root.base : &root.derived;
      turns |= 1U << (root.base.tag >> UWT_TURN_SHIFT) | 1U << (root.derived.tag >> UWT_TURN_SHIFT);
      if (value->tag >> UWT_TURN_SHIFT == turn && !visit_value(walk, value, &root.base))
        return UWT_REGISTER_UNKNOWN;
    }
  }
  return UWT_OK;
}

static bool loads_return_address(const struct uwt_table* table, const struct uwt_opcode* op) {
  if (op->command == UWT_FROM_STACK) return true;
  struct uwt_move moves[UWT_MAX_MOVES];
  const unsigned count = uwt_moves_of(table, op, moves);
  return count > 0 && moves[count - 1].target == UWT_PC && moves[count - 1].load;
}

// Follows the step that `op` has just made from the registers `inner`.
static void move_homes(struct walk* walk, const struct uwt_opcode* op,
                       const struct uwt_registers* inner, uint64_t cfa) {
  struct uwt_move moves[UWT_MAX_MOVES];
  const unsigned count = uwt_moves_of(table_of(walk), op, moves);
  const struct homes before = walk->homes;
  struct homes* homes = &walk->homes;
  homes->known &= op->kept;
  for (const struct uwt_move* move = moves; move < moves + count; ++move) {
    if (move->target >= UWT_REGISTERS || move->target == UWT_SP) continue;
    const bool from_register = move->base < UWT_REGISTERS;
    uint64_t base = cfa;
    bool known = move->addend == 0 && move->index == 0 &&
                 (from_register ? uwt_get(inner, move->base, &base) : move->base == UWT_CFA);
    if (move->load) {
      homes->slots[move->target] = (unspool_slot){.address = base + move->offset};
      // Below SP is either a red zone or a slot that has been popped, and the rule does not say.
      known &= !uwt_already_restored(inner, base + move->offset);
    } else {
      known &= from_register && move->offset == 0 && before.known >> move->base & 1;
      if (known) homes->slots[move->target] = before.slots[move->base];
    }
    homes->known = (homes->known & ~(1U << move->target)) | (uint32_t)known << move->target;
  }
}

static enum uwt_status step(struct walk* walk, const struct uwt_opcode* op) {
  const struct uwt_registers inner = walk->cursor.regs;
  struct uwt_pending pending = {0};
  const enum uwt_status status = uwt_leave_frame(&walk->cursor, op, &pending);
  if (status != UWT_OK) return status;
  const bool has_moves = op->command >= UWT_BY_MOVES;
  move_homes(walk, op, &inner, has_moves ? pending.cfa : walk->cursor.regs.values[UWT_SP]);
  return UWT_OK;
}

unspool_end unspool_visit_roots(const unspool_space* space, const unspool_registers* registers,
                                uint64_t stack_end,
                                void (*visit)(void* context, const unspool_root* root),
                                void* context) {
  struct walk walk = {.visit = visit, .context = context};
  const struct uwt_registers* regs = &walk.cursor.regs;
  uwt_start(&walk.cursor, space, registers, UWT_REGISTERS);
  walk.homes.known = regs->valid & ~(1U << UWT_SP);
  for (unsigned index = 0; index < UWT_REGISTERS; ++index) {
    if (walk.homes.known >> index & 1)
      walk.homes.slots[index].reg = uwt_dwarf_number(table_of(&walk)->header, index);
  }

  unsigned falls = 0;
  for (unsigned depth = 0; depth < MAX_FRAMES; ++depth) {
    enum uwt_status status = uwt_enter_frame(&walk.cursor);
    if (status != UWT_OK) return (unspool_end)status;
    const struct uwt_opcode* op = uwt_lookup(table_of(&walk), uwt_row_address(&walk.cursor));
    const uint64_t sp = regs->values[UWT_SP];
    const bool is_leaf = !loads_return_address(table_of(&walk), op);
    status = visit_frame(&walk, op);
    if (status == UWT_OK) status = step(&walk, op);
    if (status != UWT_OK) return (unspool_end)status;
    if (regs->after_call && sp <= stack_end && stack_end < regs->values[UWT_SP])
      return UNSPOOL_ROOT;
    if ((regs->values[UWT_SP] <= sp || is_leaf) && ++falls > MAX_FALLS)
      return UNSPOOL_CORRUPT_STACK;
  }
  return UNSPOOL_DEPTH_LIMIT;
}
