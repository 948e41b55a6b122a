// The public library: opening tables, and describing their rules.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/cursor.h"

_Static_assert((long)UNSPOOL_ROOT == UWT_ROOT && (long)UNSPOOL_NO_MODULE == UWT_NO_MODULE &&
                   (long)UNSPOOL_DEPTH_LIMIT == UWT_DEPTH_LIMIT,
               "an end is a status");

static unspool_table* refuse(const char** error, const char* cause) {
  if (error) *error = cause;
  return NULL;
}

unspool_table* unspool_open_memory(const void* bytes, size_t size, const char** error) {
  struct uwt_table opened;
  const char* fault = uwt_open(&opened, bytes, size);
  if (fault) return refuse(error, fault);
  struct {
    unspool_table table;
    struct uwt_cache cache;
  }* both = calloc(1, sizeof *both);
  if (!both) return refuse(error, "out of memory");
  both->table = (unspool_table){opened, 0, &both->cache};
  return &both->table;
}

unspool_table* unspool_open(const char* path, const char** error) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return refuse(error, "cannot open the file; see errno");
  struct stat status;
  const size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
  void* bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (bytes == MAP_FAILED)
    return refuse(error, "not a sidecar: the file is empty, or cannot be mapped");
  unspool_table* table = unspool_open_memory(bytes, size, error);
  if (table) {
    table->mapped_size = size;
  } else {
    munmap(bytes, size);
  }
  return table;
}

void unspool_close(unspool_table* table) {
  if (table && table->mapped_size != 0) munmap((void*)table->table.header, table->mapped_size);
  free(table);
}

const uint8_t* unspool_build_id(const unspool_table* table, size_t* size) {
  const struct uwt_section section = uwt_get_section(table->table.header, UWT_BUILD_ID);
  *size = section.size;
  return (const uint8_t*)table->table.header + section.offset;
}

static void describe(const struct uwt_table* table, const struct uwt_opcode* op,
                     unspool_rule* rule) {
  const struct uwt_header* header = table->header;
  for (uint32_t kept = op->kept; kept != 0; kept &= kept - 1) {
    const unsigned index = __builtin_ctz(kept);
    const uint8_t number = uwt_dwarf_number(header, index);
    rule->registers[number] =
        (unspool_location){UNSPOOL_VALUE, index == UWT_SP ? UNSPOOL_CFA : number, 0, 0};
  }
  rule->cfa = (unspool_location){UNSPOOL_VALUE, uwt_dwarf_number(header, op->base), op->offset, 0};
  struct uwt_move moves[UWT_MAX_MOVES];
  const unsigned count = uwt_moves_of(table, op, moves);
  for (const struct uwt_move* move = moves; move < moves + count; ++move) {
    unspool_location* target = move->target == UWT_CFA ? &rule->cfa
                               : move->target == UWT_PC
                                   ? &rule->return_address
                                   : &rule->registers[uwt_dwarf_number(header, move->target)];
    *target = (unspool_location){move->load ? UNSPOOL_MEMORY : UNSPOOL_VALUE,
                                 uwt_dwarf_number(header, move->base), move->offset, move->addend};
  }
}

unspool_kind unspool_lookup(const unspool_table* table, uint64_t address, unspool_rule* rule) {
  static const unspool_kind kinds[] = {[UWT_NONE] = UNSPOOL_NONE,
                                       [UWT_FROM_STACK] = UNSPOOL_RULE,
                                       [UWT_FROM_LINK] = UNSPOOL_RULE,
                                       [UWT_BY_MOVES] = UNSPOOL_RULE,
                                       [UWT_SIGNAL] = UNSPOOL_SIGNAL,
                                       [UWT_END] = UNSPOOL_END,
                                       [UWT_UNSUPPORTED] = UNSPOOL_UNSUPPORTED};
  const struct uwt_opcode* op = uwt_lookup(&table->table, address);
  const unspool_kind kind =
      uwt_has_index(&table->table, op) ? UNSPOOL_UNSUPPORTED : kinds[op->command];
  if (!rule) return kind;
  // Given the size, a compiler writes a string instruction, which is slow to start.
  size_t size = sizeof *rule;
  UWT_OPAQUE(size);
  memset(rule, 0, size);
  rule->calls_only = (op->flags & UWT_CALLS_ONLY) != 0;
  rule->repaired = kind != UNSPOOL_NONE && (op->flags & UWT_SOURCE_MASK) == 0;
  if (kind == UNSPOOL_RULE || kind == UNSPOOL_SIGNAL) describe(&table->table, op, rule);
  return kind;
}

const char* unspool_end_name(unspool_end end) {
  static const char* const names[] = {
      "unknown",          "root",      "stack-truncated", "no-rule",       "unsupported-rule",
      "register-unknown", "no-module", "no-user-state",   "corrupt-stack", "depth-limit"};
  return names[(size_t)end < sizeof names / sizeof *names ? end : 0];
}
