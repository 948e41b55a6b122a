// The maps of runtime/bpf/walk.h, in the running kernel: tables, and the processes that use them.
// It is told what each process has mapped. A result of type int is negative, an errno, on failure.
#pragma once

#include "runtime/bpf/unwinder.h"
#include "runtime/table.h"

#ifdef __cplusplus
extern "C" {
#endif

// The kernel's limit on an offset into a map value, less what the program reads past one.
enum { UWT_MAX_ARENA_LIMIT = (1 << 29) - 2 * UWT_ARENA_SLACK };

struct bpf_object;
struct uwt_maps;

// The clock of the unwinder's stacks.
uint64_t uwt_now(void);

// Fits an object that is not yet loaded to this machine. Null, with errno, on failure.
struct uwt_maps* uwt_open_maps(struct bpf_object* object, uint64_t arena_limit);
void uwt_close_maps(struct uwt_maps* maps);

// Call it once the object is loaded, before the rest. A second call does nothing.
int uwt_share_maps(struct uwt_maps* maps);

// Copies a table into the arena, and returns its offset there, or -ENOSPC.
int uwt_add_table(struct uwt_maps* maps, const void* bytes, size_t size);
void uwt_remove_table(struct uwt_maps* maps, uint32_t offset);  // that no process has any more
uint8_t* uwt_arena_bytes(const struct uwt_maps* maps);

// Writes the mappings for the part within [start, end) of a table whose copy is at `offset`, and
// whose binary was loaded `bias` above its link-time addresses. There is at most one for each span.
size_t uwt_map_table(const struct uwt_table* table, uint32_t offset, uint64_t bias, uint64_t start,
                     uint64_t end, struct uwt_mapping* mappings);

// What a process runs. Unless `image` is zero, its mappings lapse when it runs another program.
struct uwt_program {
  uint16_t machine;  // e_machine
  uint8_t word_size;
  uint64_t image;
};

// Says, or says anew, what a process has mapped, in order of address. A change starts a generation.
int uwt_set_process(struct uwt_maps* maps, uint32_t pid, struct uwt_program program,
                    const struct uwt_mapping* mappings, size_t count);
void uwt_forget_process(struct uwt_maps* maps, uint32_t pid);
uint32_t uwt_generation_of(const struct uwt_maps* maps, uint32_t pid);  // zero if it is unknown

// The mappings that a stack of that generation was walked with, unless they have been reclaimed.
const struct uwt_mapping* uwt_mappings_of(const struct uwt_maps* maps, uint32_t generation,
                                          size_t* count);

// Returns a time by which every walk that was begun has ended. Any thread may call it.
uint64_t uwt_settle(const struct uwt_maps* maps);
uint64_t uwt_lost_samples(const struct uwt_maps* maps);

// Reuses the room of what was removed or replaced before `time`, which no walk may still be using.
void uwt_reclaim(struct uwt_maps* maps, uint64_t time);

#ifdef __cplusplus
}
#endif
