// The C library of unspool: open a sidecar, look up an address, walk a stack, and find the
// roots on it for a garbage collector.
//
// Opening and closing allocate. Every other function is async-signal-safe: it takes no lock, makes
// no system call and allocates nothing. Threads may share a table.
#ifndef UNSPOOL_H
#define UNSPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct unspool_table unspool_table;

struct dl_phdr_info;

// Each checks the whole sidecar. On failure they return null, and set `*error`, unless `error` is
// null, to a constant string.
//
// For a binary in this process, as dl_iterate_phdr() gives it. It refuses the sidecar of any other
// build, whose stacks would be wrong.
unspool_table* unspool_open_loaded(const char* path, const struct dl_phdr_info* binary,
                                   const char** error);

// For any other binary: compare unspool_build_id() with its own. `bytes` is aligned to 8, and
// outlives the table.
unspool_table* unspool_open(const char* path, const char** error);
unspool_table* unspool_open_memory(const void* bytes, size_t size, const char** error);
void unspool_close(unspool_table* table);

// That of the binary which the table was made from, or a hash of one that has none.
const uint8_t* unspool_build_id(const unspool_table* table, size_t* size);

// Registers go by their DWARF numbers. These two stand for what has none.
enum { UNSPOOL_REGISTER_COUNT = 32, UNSPOOL_CFA = 254, UNSPOOL_PC = 255 };

typedef enum unspool_place {
  UNSPOOL_UNKNOWN,   // the table does not track the register, or its value is gone
  UNSPOOL_VALUE,     // base + offset
  UNSPOOL_MEMORY,    // the word at base + offset, plus addend
  UNSPOOL_CONSTANT,  // only of a root: a constant such as null, which no collector moves
} unspool_place;

typedef struct unspool_location {
  unspool_place place;
  uint8_t base;
  int32_t offset;
  int32_t addend;
} unspool_location;

typedef enum unspool_kind {
  UNSPOOL_NONE,  // no information
  UNSPOOL_RULE,
  UNSPOOL_SIGNAL,       // a signal trampoline
  UNSPOOL_END,          // the outermost frame
  UNSPOOL_UNSUPPORTED,  // information that a table, or an unspool_rule, cannot hold
} unspool_kind;

// Where the caller's state is.
typedef struct unspool_rule {
  unspool_location cfa;
  unspool_location return_address;
  unspool_location registers[UNSPOOL_REGISTER_COUNT];
  bool calls_only;  // it holds at calls, and perhaps not between them
  bool repaired;
} unspool_rule;

// `address` is a link-time address. `rule` may be null.
unspool_kind unspool_lookup(const unspool_table* table, uint64_t address, unspool_rule* rule);

typedef struct unspool_registers {
  uint64_t pc;
  uint32_t known;  // a bit for each of `values` that is set; the stack pointer must be
  uint64_t values[UNSPOOL_REGISTER_COUNT];
} unspool_registers;

// From the ucontext_t that a signal handler is given, or that getcontext() fills in.
void unspool_registers_from_context(unspool_registers* registers, const void* ucontext);

// A binary whose code is at [start, end), loaded `bias` above its link-time addresses.
typedef struct unspool_module {
  uint64_t start;
  uint64_t end;
  uint64_t bias;
  const unspool_table* table;  // may be null
} unspool_module;

// An address space of any architecture.
typedef struct unspool_space {
  const unspool_module* modules;  // sorted by `start`
  size_t module_count;
  // Copies `size` bytes from `address`, or returns false if they cannot be read. If this is null,
  // the stack is in this process, is trusted, and is read directly.
  bool (*read)(void* context, uint64_t address, void* buffer, size_t size);
  void* context;
} unspool_space;

// Why a walk ended.
typedef enum unspool_end {
  UNSPOOL_ROOT = 1,  // at the thread's outermost frame
  UNSPOOL_STACK_TRUNCATED,
  UNSPOOL_NO_RULE,
  UNSPOOL_UNSUPPORTED_RULE,
  UNSPOOL_REGISTER_UNKNOWN,
  UNSPOOL_NO_MODULE,
  UNSPOOL_CORRUPT_STACK = 8,
  UNSPOOL_DEPTH_LIMIT,
} unspool_end;

// Writes the PC and then each return address to `pcs`, and returns how many. `end` may be null.
size_t unspool_walk(const unspool_space* space, const unspool_registers* registers, uint64_t* pcs,
                    size_t capacity, unspool_end* end);

// The size of a frame that holds SVE or RISC-V vectors depends on the thread's vector length.
// unspool_walk() takes the calling thread's if `space->read` is null, and otherwise ends at such a
// frame with UNSPOOL_REGISTER_UNKNOWN. This one is told the length.
size_t unspool_walk_scalable(const unspool_space* space, const unspool_registers* registers,
                             size_t vector_bytes, uint64_t* pcs, size_t capacity, unspool_end* end);

// The calling thread's vector length, or zero if it has no scalable vectors.
size_t unspool_vector_bytes(void);

// Where a root is at a safepoint. `derived` points into, or near, the object at `base`.
typedef struct unspool_root_rule {
  unspool_location base;
  unspool_location derived;
} unspool_root_rule;

// The safepoint whose return address is the link-time `address`. Sets `*count` to the number of its
// roots, and writes up to `capacity` of them. Returns UNSPOOL_RULE, UNSPOOL_NONE, or
// UNSPOOL_UNSUPPORTED if the stack map was damaged or has records here that disagree.
unspool_kind unspool_lookup_safepoint(const unspool_table* table, uint64_t address,
                                      unspool_root_rule* roots, size_t capacity, size_t* count);

// Where a pointer is kept: at `address`, or if that is zero, still in the register `reg` of those
// that the walk started from.
typedef struct unspool_slot {
  uint64_t address;
  uint8_t reg;
} unspool_slot;

typedef struct unspool_root {
  unspool_slot slot;  // the pointer to update
  unspool_slot base;  // the pointer to its object, not yet visited; the same unless it is derived
  uint64_t pc;        // the safepoint
  uint16_t size;      // of the pointer, in bytes
  bool is_alloca;     // `slot` is the start of a variable, whose layout the stack map does not give
} unspool_root;

// Visits each slot on a stack that holds a root, once. The walk stops after the frame that holds
// the address `stack_end`, or if that is zero, at the outermost frame. Unless it returns
// UNSPOOL_ROOT, some roots were missed. With a null `visit`, it only finds that out.
unspool_end unspool_visit_roots(const unspool_space* space, const unspool_registers* registers,
                                uint64_t stack_end,
                                void (*visit)(void* context, const unspool_root* root),
                                void* context);

// "root", "no-rule" and so on.
const char* unspool_end_name(unspool_end end);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
