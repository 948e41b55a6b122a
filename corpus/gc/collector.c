// A copying collector that moves every object at every allocation, and poisons what it leaves. One
// root that is missed, or updated twice, spoils the answer. Takes its own sidecar, and libc's.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unspool.h>

uint64_t compute(uint64_t depth, uint64_t count);

struct object {
  uint16_t is_moved;
  uint16_t pointer_count;
  uint32_t field_count;
  struct object* fields[];  // pointers, then numbers; once moved, the first is the new address
};

// Each collection copies to just after the live objects, so no address is ever used again.
static char heap[16 << 20] __attribute__((aligned(8)));
static char* live = heap;
static char* top = heap;

static unspool_module modules[2];
static const unspool_space space = {modules, 2, NULL, NULL};
static uint64_t stack_end;
static unsigned collections, derived_roots, alloca_roots;

static void die(const char* cause) {
  fprintf(stderr, "%s\n", cause);
  exit(1);
}

static size_t size_of(const struct object* object) { return 8 + 8 * object->field_count; }

static void* take(size_t size) {
  if (size > (size_t)(heap + sizeof heap - top)) die("out of memory");
  return (top += size) - size;
}

static struct object* move(struct object* object, const char* old_top) {
  if (!object) return NULL;
  if ((char*)object < live || (char*)object >= old_top) die("a root is stale, or was moved twice");
  if (!object->is_moved) {
    object->fields[0] = memcpy(take(size_of(object)), object, size_of(object));
    object->is_moved = 1;
  }
  return object->fields[0];
}

static void update_root(void* old_top, const unspool_root* root) {
  char** slot = (char**)root->slot.address;
  char* base = *(char**)root->base.address;
  *slot = (char*)move((struct object*)base, old_top) + (*slot - base);
  derived_roots += root->slot.address != root->base.address;
  alloca_roots += root->is_alloca;
}

__attribute__((noinline)) static void collect(void) {
  __builtin_unwind_init();  // spills every callee-saved register, so that each root has an address
  ucontext_t context;
  getcontext(&context);
  unspool_registers registers;
  unspool_registers_from_context(&registers, &context);
  char* const old_top = top;
  const unspool_end end = unspool_visit_roots(&space, &registers, stack_end, update_root, old_top);
  if (end != UNSPOOL_ROOT) die(unspool_end_name(end));

  for (char* next = old_top; next < top; next += size_of((struct object*)next)) {
    struct object* object = (struct object*)next;
    for (unsigned i = 0; i < object->pointer_count; ++i)
      object->fields[i] = move(object->fields[i], old_top);
  }
  memset(live, 0xdb, old_top - live);
  live = old_top;
  ++collections;
}

struct object* allocate(uint64_t pointers, uint64_t numbers) {
  collect();
  struct object* object = take(8 + 8 * (pointers + numbers));
  *object = (struct object){0, pointers, pointers + numbers};
  return object;
}

static int compare_and_allocate(const void* a, const void* b) {
  allocate(0, 1);
  return *(const int*)a - *(const int*)b;
}

// Puts frames of another module between the collector and the roots.
void allocate_from_libc(void) {
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare_and_allocate);
}

static unspool_module module_at(void* code, const char* sidecar) {
  struct dl_find_object found;
  if (_dl_find_object(code, &found) != 0) die("no module");
  const char* error;
  const unspool_table* table = unspool_open(sidecar, &error);
  if (!table) die(error);
  return (unspool_module){(uint64_t)found.dlfo_map_start, (uint64_t)found.dlfo_map_end,
                          found.dlfo_link_map->l_addr, table};
}

int main(int argc, char** argv) {
  if (argc != 3) die("usage: collector OWN.uwt LIBC.uwt");
  const unspool_module own = module_at(compute, argv[1]);
  const unspool_module libc = module_at(dlsym(RTLD_DEFAULT, "qsort"), argv[2]);
  modules[own.start > libc.start] = own;
  modules[own.start < libc.start] = libc;
  stack_end = (uint64_t)&own;
  const uint64_t answer = compute(7, 50);
  printf("answer %" PRIu64 " after %u collections, with %u derived and %u alloca roots\n", answer,
         collections, derived_roots, alloca_roots);
}
