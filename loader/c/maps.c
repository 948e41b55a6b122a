// Walks run while the maps change, and take no lock. So nothing in the arena is ever moved or
// overwritten: a new list of mappings gets a block of its own, the process's record is pointed at
// that, and the old block is only marked as withdrawn, until its owner knows that no walk has it.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for clocks, under -std=c11
#include "loader/c/maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#include "loader/c/configure.h"
#include "loader/c/list.h"

// A table, or the list of mappings of one generation of a process.
struct block {
  uint32_t offset;
  uint32_t size;
  uint32_t pid;
  uint32_t generation;  // zero for a table
  uint64_t image;
  uint64_t withdrawn;  // when, or zero
};

struct uwt_maps {
  struct uwt_object_maps of;
  uint64_t arena_limit;
  uint8_t* arena;
  uint8_t* workspaces;
  size_t workspace_size;  // which depends on the options that the object was built with
  uint32_t cpus;
  uint32_t generation;
  struct uwt_list blocks;  // by offset
};

uint64_t uwt_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

struct uwt_maps* uwt_open_maps(struct bpf_object* object, uint64_t arena_limit) {
  struct uwt_object_maps found;
  const int result =
      arena_limit > UWT_MAX_ARENA_LIMIT ? -E2BIG : uwt_configure(object, arena_limit, &found);
  if (result < 0) {
    errno = -result;
    return NULL;
  }
  struct uwt_maps* maps = malloc(sizeof *maps);
  if (!maps) return NULL;
  *maps = (struct uwt_maps){.of = found,
                            .arena_limit = arena_limit,
                            .workspace_size = bpf_map__value_size(found.workspaces),
                            .cpus = bpf_map__max_entries(found.workspaces)};
  return maps;
}

void uwt_close_maps(struct uwt_maps* maps) {
  if (!maps) return;
  if (maps->arena) munmap(maps->arena, maps->arena_limit + UWT_ARENA_SLACK);
  if (maps->workspaces) munmap(maps->workspaces, maps->cpus * maps->workspace_size);
  free(maps->blocks.items);
  free(maps);
}

static void* share(const struct bpf_map* map, size_t size) {
  void* values = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
  return values == MAP_FAILED ? NULL : values;
}

int uwt_share_maps(struct uwt_maps* maps) {
  if (!maps->arena) maps->arena = share(maps->of.arena, maps->arena_limit + UWT_ARENA_SLACK);
  if (maps->arena && !maps->workspaces)
    maps->workspaces = share(maps->of.workspaces, maps->cpus * maps->workspace_size);
  return maps->workspaces ? 0 : -errno;
}

uint8_t* uwt_arena_bytes(const struct uwt_maps* maps) { return maps->arena; }

// Even an empty block has an offset of its own.
static uint64_t room_for(uint64_t size) {
  return size == 0 ? UWT_SECTION_ALIGNMENT : size + -size % UWT_SECTION_ALIGNMENT;
}

// Copies into the first gap that is large enough, and returns its offset.
static int add_block(struct uwt_maps* maps, struct block added, const void* bytes, size_t size) {
  const struct block* blocks = maps->blocks.items;
  uint64_t offset = 0;
  size_t index = 0;
  for (; index < maps->blocks.count && blocks[index].offset - offset < room_for(size); ++index)
    offset = blocks[index].offset + room_for(blocks[index].size);
  if (offset + room_for(size) > maps->arena_limit) return -ENOSPC;
  struct block* block = uwt_insert(&maps->blocks, index, sizeof *block);
  if (!block) return -ENOMEM;
  *block = added;
  block->offset = offset;
  block->size = size;
  if (size > 0) memcpy(maps->arena + offset, bytes, size);
  return (int)offset;
}

int uwt_add_table(struct uwt_maps* maps, const void* bytes, size_t size) {
  return add_block(maps, (struct block){0}, bytes, size);
}

static void withdraw(struct uwt_maps* maps, uint32_t offset) {
  UWT_FOR_EACH(struct block, block, maps->blocks) {
    if (block->offset == offset) block->withdrawn = uwt_now();
  }
}

void uwt_remove_table(struct uwt_maps* maps, uint32_t offset) { withdraw(maps, offset); }

void uwt_reclaim(struct uwt_maps* maps, uint64_t time) {
  struct block* blocks = maps->blocks.items;
  size_t kept = 0;
  UWT_FOR_EACH(struct block, block, maps->blocks) {
    if (block->withdrawn == 0 || block->withdrawn >= time) blocks[kept++] = *block;
  }
  maps->blocks.count = kept;
}

size_t uwt_map_table(const struct uwt_table* table, uint32_t offset, uint64_t bias, uint64_t start,
                     uint64_t end, struct uwt_mapping* mappings) {
  size_t count = 0;
  for (uint32_t index = 0; index < table->span_count; ++index) {
    const struct uwt_span* span = &table->spans[index];
    const uint64_t span_start = span->start + bias;
    const uint64_t span_end = span_start + uwt_span_size(table, span);
    const uint64_t first = span_start > start ? span_start : start;
    const uint64_t limit = span_end < end ? span_end : end;
    if (first >= limit) continue;
    struct uwt_view view = uwt_span_view(table, span);
    uint32_t* const sections[] = {&view.pages,  &view.keys,    &view.tails, &view.patterns,
                                  &view.chains, &view.opcodes, &view.moves};
    for (size_t each = 0; each < sizeof sections / sizeof *sections; ++each)
      *sections[each] += offset;
    mappings[count++] = (struct uwt_mapping){first, limit - first, span_start, view};
  }
  return count;
}

// All zero if the process is unknown.
static struct block current_list(const struct uwt_maps* maps, uint32_t pid) {
  UWT_FOR_EACH(struct block, block, maps->blocks) {
    if (block->pid == pid && block->generation != 0 && block->withdrawn == 0) return *block;
  }
  return (struct block){0};
}

uint32_t uwt_generation_of(const struct uwt_maps* maps, uint32_t pid) {
  return current_list(maps, pid).generation;
}

int uwt_set_process(struct uwt_maps* maps, uint32_t pid, struct uwt_program program,
                    const struct uwt_mapping* mappings, size_t count) {
  if (count > UWT_MAX_MAPPINGS) return -E2BIG;
  const size_t size = count * sizeof *mappings;
  const struct block old = current_list(maps, pid);
  if (old.generation != 0 && old.image == program.image && old.size == size &&
      (size == 0 || memcmp(maps->arena + old.offset, mappings, size) == 0))
    return 0;
  const struct uwt_abi* abi = uwt_find_abi(maps->of.kernel, program.machine, program.word_size);
  if (!abi) return -ENOEXEC;

  if (++maps->generation == 0) ++maps->generation;
  const struct block list = {.pid = pid, .generation = maps->generation, .image = program.image};
  const int offset = add_block(maps, list, mappings, size);
  if (offset < 0) return offset;
  struct uwt_process process = abi->record;
  process.generation = list.generation;
  process.mappings = offset;
  process.mapping_count = count;
  process.image = program.image;
  if (abi->signs_return_addresses) {
    const struct uwt_mapping* last =
        count > 0 && pid != UWT_STRANGERS ? &mappings[count - 1] : NULL;
    process.pc_mask = last ? uwt_mask_up_to(last->start + last->size - 1) : 0;
  }
  const int failed = bpf_map_update_elem(bpf_map__fd(maps->of.processes), &pid, &process, BPF_ANY);
  const int result = failed ? -errno : 0;
  if (failed || old.generation != 0) withdraw(maps, failed ? (uint32_t)offset : old.offset);
  return result;
}

void uwt_forget_process(struct uwt_maps* maps, uint32_t pid) {
  const struct block list = current_list(maps, pid);
  if (list.generation == 0) return;
  bpf_map_delete_elem(bpf_map__fd(maps->of.processes), &pid);
  withdraw(maps, list.offset);
}

const struct uwt_mapping* uwt_mappings_of(const struct uwt_maps* maps, uint32_t generation,
                                          size_t* count) {
  *count = 0;
  if (generation == 0) return NULL;
  UWT_FOR_EACH(struct block, block, maps->blocks) {
    if (block->generation != generation) continue;
    *count = block->size / sizeof(struct uwt_mapping);
    return (const struct uwt_mapping*)(maps->arena + block->offset);
  }
  return NULL;
}

static const volatile struct uwt_workspace* workspace(const struct uwt_maps* maps, uint32_t cpu) {
  return (const struct uwt_workspace*)(maps->workspaces + cpu * maps->workspace_size);
}

// The first round waits for the walks that had begun. A program may send its stack within its turn,
// and a ring buffer is read only as far as its first unfinished record. So the second waits for any
// that got in ahead of those.
uint64_t uwt_settle(const struct uwt_maps* maps) {
  enum { LONGEST_STORE_DELAY = 5000 };  // before another CPU sees that a walk has begun
  const uint64_t time = uwt_now() - LONGEST_STORE_DELAY;
  for (int round = 0; round < 2; ++round) {
    for (uint32_t cpu = 0; cpu < maps->cpus; ++cpu) {
      const uint64_t turns = workspace(maps, cpu)->turns;
      while (turns % 2 != 0 && workspace(maps, cpu)->turns == turns) sched_yield();
    }
    atomic_thread_fence(memory_order_acquire);
  }
  return time;
}

uint64_t uwt_lost_samples(const struct uwt_maps* maps) {
  uint64_t lost = 0;
  for (uint32_t cpu = 0; cpu < maps->cpus; ++cpu) lost += workspace(maps, cpu)->lost_samples;
  return lost;
}
