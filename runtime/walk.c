// The public library: the return addresses on a stack.
//
// Each table of a 64-bit program caches its shortcuts by address. Beside each is the slot in
// which the frame's caller was last found: with that guess, the processor can start on the caller
// while the return address is still being loaded. Every element is one word that is checked before
// use, so threads and signal handlers share the cache without a lock.
#include "runtime/cursor.h"
#include "runtime/shortcut.h"

union cached {
  struct uwt_shortcut shortcut;
  uint64_t word;  // zero in an empty slot
};

enum { WORD = 8, SP_AND_FP = 1U << UWT_SP | 1U << UWT_FP };

#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define POKE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

static const struct uwt_opcode* opcodes_of(const struct uwt_table* table) {
  return (const struct uwt_opcode*)(uwt_arena_of(table).bytes + table->view.opcodes);
}

static struct uwt_shortcut make_shortcut(const struct uwt_table* table, uint32_t address) {
  const struct uwt_opcode* op = uwt_lookup(table, address);
  struct uwt_shortcut shortcut = {address, .opcode = op - opcodes_of(table)};
  struct uwt_move moves[UWT_MAX_MOVES];
  if (table->header->word_size == WORD)
    uwt_shorten(op, moves, uwt_moves_of(table, op, moves), WORD, &shortcut);
  return shortcut;
}

UWT_INLINE size_t slot_of(uint32_t address) {
  return address * 0x9e3779b1U / (UINT32_MAX / UWT_CACHE_SLOTS + 1);
}

static __attribute__((noinline)) uint64_t find_shortcut(const unspool_table* table,
                                                        uint32_t address) {
  union cached cached = {.word = PEEK(table->cache->shortcuts[slot_of(address)])};
  if (cached.word != 0 && cached.shortcut.address == address) return cached.word;
  cached.shortcut = make_shortcut(&table->table, address);
  POKE(table->cache->shortcuts[slot_of(address)], cached.word);
  return cached.word;
}

// Leaves frames of the current module for as long as shortcuts serve, and writes the PC of each
// caller, up to `limit`. Whatever is amiss is left for an ordinary step to find.
UWT_INLINE uint64_t* take_shortcuts(struct uwt_cursor* cursor, struct uwt_memory memory,
                                    uint64_t* next, const uint64_t* limit) {
  struct uwt_registers* regs = &cursor->regs;
  const unspool_module* module = cursor->module;
  struct uwt_cache* const cache = module->table->cache;
  const uint64_t pc_mask = regs->pc_mask;
  const uint64_t bias = module->bias;
  const uint64_t first = module->start - bias;
  const uint64_t size = module->end - module->start;
  uint64_t sp = regs->values[UWT_SP];
  uint64_t fp = regs->values[UWT_FP];
  size_t slot = UWT_CACHE_SLOTS;
  for (uint64_t address = uwt_row_address(cursor); next != limit && address - first < size;) {
    const size_t callee = slot;
    slot = PEEK(cache->callers[callee]);
    union cached cached = {.word = PEEK(cache->shortcuts[slot])};
    if (UWT_RARELY(cached.shortcut.address != address)) {
      if (address > UINT32_MAX) break;
      cached.word = find_shortcut(module->table, address);
      slot = slot_of(address);
      POKE(cache->callers[callee], slot);
    }
    const struct uwt_shortcut rule = cached.shortcut;
    uint64_t cfa = sp + rule.offset;
    if (rule.from_fp) {
      cfa = fp + rule.offset;
      if (UWT_RARELY(cfa <= sp)) break;
    }
    uint64_t pc;
    if (UWT_RARELY(rule.ra_depth == 0 ||
                   !uwt_read_word(&memory, cfa - (uint64_t)rule.ra_depth * WORD, WORD, &pc)))
      break;
    if (rule.fp_depth != 0 &&
        !uwt_read_word(&memory, cfa - (uint64_t)rule.fp_depth * WORD, WORD, &fp))
      break;
    sp = cfa;
    *next++ = pc & pc_mask;
    address = (pc & pc_mask) - 1 - bias;
  }
  regs->values[UWT_SP] = sp;
  regs->values[UWT_FP] = fp;
  return next;
}

// Without a callback, the loop has no call in it.
static __attribute__((noinline)) uint64_t* hurry(struct uwt_cursor* cursor, uint64_t* next,
                                                 const uint64_t* limit) {
  if (cursor->memory.read) return take_shortcuts(cursor, cursor->memory, next, limit);
  return take_shortcuts(cursor, (struct uwt_memory){NULL, NULL}, next, limit);
}

static const struct uwt_opcode* find_opcode(const unspool_table* table, uint64_t address) {
  if (address > UINT32_MAX) return uwt_lookup(&table->table, address);
  const struct uwt_shortcut rule = (union cached){.word = find_shortcut(table, address)}.shortcut;
  return rule.ra_depth == 0 ? opcodes_of(&table->table) + rule.opcode
                            : uwt_lookup(&table->table, address);
}

static size_t walk(const unspool_space* space, const unspool_registers* registers, uint64_t* pcs,
                   size_t capacity, bool hurries, size_t vector_bytes, enum uwt_status* status) {
  struct uwt_cursor cursor;
  struct uwt_registers* regs = &cursor.regs;
  struct uwt_pending pending;
  uwt_start(&cursor, space, registers, UWT_FP + 1);
  if (vector_bytes != 0) uwt_set_vector_length(&cursor, vector_bytes);
  *status = UWT_OK;
  size_t depth = 0;
  while (*status == UWT_OK && depth < capacity) {
    pcs[depth++] = regs->pc;
    *status = uwt_enter_frame(&cursor);
    if (*status != UWT_OK) break;
    uint64_t* reached = pcs + depth;
    if (hurries && (regs->valid & 1U << UWT_FP) != 0)
      reached = hurry(&cursor, reached, pcs + capacity);
    if (reached == pcs + depth) {
      if (depth == 1) uwt_load_registers(&cursor, registers, UWT_REGISTERS);
      *status = uwt_leave_frame(
          &cursor, find_opcode(cursor.module->table, uwt_row_address(&cursor)), &pending);
    } else {
      depth = reached - 1 - pcs;
      regs->pc = pcs[depth];
      regs->after_call = 1;
      regs->valid = SP_AND_FP;
      if (uwt_is_past_root(regs)) *status = UWT_ROOT;
    }
  }
  return depth;
}

static size_t walk_twice(const unspool_space* space, const unspool_registers* registers,
                         const size_t* vector_bytes, uint64_t* pcs, size_t capacity,
                         unspool_end* end) {
  enum uwt_status status;
  size_t depth = walk(space, registers, pcs, capacity, true, 0, &status);
  // A shortcut forgets the other registers, which the odd frame needs.
  // Only the odd frame needs the vector length, too.
  if (status == UWT_REGISTER_UNKNOWN) {
    const size_t own_bytes = space->read ? 0 : unspool_vector_bytes();
    depth = walk(space, registers, pcs, capacity, false, vector_bytes ? *vector_bytes : own_bytes,
                 &status);
  }
  if (end) *end = (unspool_end)(status == UWT_OK ? UWT_DEPTH_LIMIT : status);
  return depth;
}

size_t unspool_walk(const unspool_space* space, const unspool_registers* registers, uint64_t* pcs,
                    size_t capacity, unspool_end* end) {
  return walk_twice(space, registers, NULL, pcs, capacity, end);
}

size_t unspool_walk_scalable(const unspool_space* space, const unspool_registers* registers,
                             size_t vector_bytes, uint64_t* pcs, size_t capacity,
                             unspool_end* end) {
  return walk_twice(space, registers, &vector_bytes, pcs, capacity, end);
}
