// The public library. Stacks themselves say which processes matter, so it needs no events: whenever
// a stack is newer than what is known of its process, it reads /proc/PID/maps again. Mostly nothing
// has changed. If code has gone, the stacks walked with the old list are refused, since other code
// may have been at its addresses by then.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for getline()
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "loader/c/list.h"
#include "loader/c/tables.h"

enum {
  DEFAULT_ROOM = 32 << 20,
  MOST_IDLE_TABLES = 64,
  FRESH_NANOSECONDS = 10 * 1000 * 1000,
  SWEEP_NANOSECONDS = 1000 * 1000 * 1000,
};

struct region {
  struct uwt_mapped mapped;   // owns its path
  struct uwt_module* module;  // or null
  uint64_t bias;
};

struct process {
  uint32_t pid;
  uint32_t stale_generation;  // the last that had code which has gone since
  uint64_t read_at;
  uint64_t ended_by;        // zero while it runs
  struct uwt_list regions;  // by address
};

struct unspool_bpf {
  struct uwt_tables tables;
  struct uwt_list processes;
  uint64_t swept_at;
};

unspool_bpf* unspool_bpf_open(struct bpf_object* object, const unspool_bpf_options* options) {
  unspool_bpf* bpf = calloc(1, sizeof *bpf);
  if (!bpf) return NULL;
  unspool_bpf_options* own = &bpf->tables.options;
  if (options) *own = *options;
  const char* store = own->store;
  own->store = store ? strdup(store) : NULL;
  if (!store || own->store)
    bpf->tables.maps = uwt_open_maps(object, own->room != 0 ? own->room : DEFAULT_ROOM);
  if (bpf->tables.maps) return bpf;
  const int cause = errno;
  unspool_bpf_close(bpf);
  errno = cause;
  return NULL;
}

static void free_regions(struct uwt_list regions) {
  UWT_FOR_EACH(struct region, region, regions) {
    if (region->module) --region->module->users;
    free((char*)region->mapped.path);
  }
  free(regions.items);
}

void unspool_bpf_close(unspool_bpf* bpf) {
  if (!bpf) return;
  UWT_FOR_EACH(struct process, process, bpf->processes) free_regions(process->regions);
  free(bpf->processes.items);
  uwt_trim_modules(&bpf->tables, 0);
  uwt_close_maps(bpf->tables.maps);
  free((char*)bpf->tables.options.store);
  free(bpf);
}

static struct process* find_process(const unspool_bpf* bpf, uint32_t pid) {
  UWT_FOR_EACH(struct process, process, bpf->processes) {
    if (process->pid == pid) return process;
  }
  return NULL;
}

static int compare_to_region(const void* key, const void* item) {
  const uint64_t address = *(const uint64_t*)key;
  const struct uwt_mapped* mapped = &((const struct region*)item)->mapped;
  return (address >= mapped->end) - (address < mapped->start);
}

static const struct region* find_region(struct uwt_list regions, uint64_t address) {
  if (regions.count == 0) return NULL;
  return bsearch(&address, regions.items, regions.count, sizeof(struct region), compare_to_region);
}

// The one that has the same file in the same place.
static const struct region* find_same(struct uwt_list regions, const struct uwt_mapped* mapped) {
  const struct region* region = find_region(regions, mapped->start);
  if (!region) return NULL;
  const struct uwt_mapped* own = &region->mapped;
  const bool is_same = own->start - own->file_offset == mapped->start - mapped->file_offset &&
                       own->inode == mapped->inode && own->major == mapped->major &&
                       own->minor == mapped->minor;
  return is_same ? region : NULL;
}

// Lists the files that it has mapped as code.
static int read_regions(uint32_t pid, struct uwt_list* regions) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%u/maps", pid);
  FILE* file = fopen(path, "re");
  if (!file) return errno == ENOENT ? -ESRCH : -errno;
  char* line = NULL;
  size_t capacity = 0;
  uint64_t last_end = 0;  // the lines can overlap if the mappings change meanwhile
  int result = 0;
  while (result == 0 && getline(&line, &capacity, file) > 0) {
    line[strcspn(line, "\n")] = '\0';
    struct uwt_mapped mapped;
    if (!uwt_parse_mapped(line, &mapped) || mapped.start < last_end) continue;
    if (mapped.path[0] != '/' && strcmp(mapped.path, "[vdso]") != 0) continue;
    struct region* region = uwt_insert(regions, regions->count, sizeof *region);
    mapped.path = region ? strdup(mapped.path) : NULL;
    if (region) *region = (struct region){.mapped = mapped};
    if (!mapped.path) result = -ENOMEM;
    last_end = mapped.end;
  }
  if (result == 0 && (ferror(file) || regions->count == 0)) result = -ESRCH;
  free(line);
  fclose(file);
  return result;
}

static void find_modules(unspool_bpf* bpf, const struct process* process, uint32_t tid,
                         struct uwt_list regions) {
  UWT_FOR_EACH(struct region, region, regions) {
    const struct region* old = find_same(process->regions, &region->mapped);
    if (!old) {
      region->module = uwt_use_module(&bpf->tables, tid, &region->mapped, &region->bias);
    } else if (old->module) {
      region->module = old->module;
      region->bias = old->bias;
      ++region->module->users;
    }
  }
}

static int publish(struct uwt_maps* maps, const struct process* process) {
  const struct uwt_identity* kind = NULL;
  size_t most = 1;
  UWT_FOR_EACH(struct region, region, process->regions) {
    if (!region->module) continue;
    most += region->module->table.span_count;
    if (!kind) kind = &region->module->identity;
  }
  if (!kind) return -ENOEXEC;
  struct uwt_mapping* mappings = calloc(most, sizeof *mappings);
  if (!mappings) return -ENOMEM;
  size_t count = 0;
  UWT_FOR_EACH(struct region, region, process->regions) {
    const struct uwt_module* module = region->module;
    if (!module) continue;
    count += uwt_map_table(&module->table, module->offset, region->bias, region->mapped.start,
                           region->mapped.end, mappings + count);
  }
  const struct uwt_program program = {kind->machine, kind->word_size, 0};
  const int result = uwt_set_process(maps, process->pid, program, mappings, count);
  free(mappings);
  return result;
}

// By way of one of its threads.
static int read_process(unspool_bpf* bpf, struct process* process, uint32_t tid) {
  struct uwt_maps* maps = bpf->tables.maps;
  process->read_at = uwt_now();
  struct uwt_list regions = {0};
  int result = read_regions(tid, &regions);
  if (result < 0) {
    free_regions(regions);
    return result;
  }
  process->ended_by = 0;
  find_modules(bpf, process, tid, regions);
  UWT_FOR_EACH(struct region, old, process->regions) {
    if (old->module && !find_same(regions, &old->mapped))
      process->stale_generation = uwt_generation_of(maps, process->pid);
  }
  free_regions(process->regions);
  process->regions = regions;
  uwt_reclaim(maps, uwt_settle(maps));
  result = publish(maps, process);
  if (result < 0) uwt_forget_process(maps, process->pid);
  uwt_trim_modules(&bpf->tables, MOST_IDLE_TABLES);
  return result;
}

static int update(unspool_bpf* bpf, uint32_t pid, uint32_t tid) {
  const int result = uwt_share_maps(bpf->tables.maps);
  if (result < 0) return result;
  struct process* process = find_process(bpf, pid);
  if (!process) {
    process = uwt_insert(&bpf->processes, bpf->processes.count, sizeof *process);
    if (!process) return -ENOMEM;
    *process = (struct process){.pid = pid};
  }
  return read_process(bpf, process, tid);
}

int unspool_bpf_update(unspool_bpf* bpf, uint32_t pid) { return update(bpf, pid, pid); }

void unspool_bpf_forget(unspool_bpf* bpf, uint32_t pid) {
  struct process* process = find_process(bpf, pid);
  if (!process) return;
  uwt_forget_process(bpf->tables.maps, pid);
  free_regions(process->regions);
  uwt_erase(&bpf->processes, process - (struct process*)bpf->processes.items, sizeof *process);
  uwt_trim_modules(&bpf->tables, MOST_IDLE_TABLES);
}

// A process that has ended is kept until stacks from after its end arrive, so that its own can all
// be located.
static void sweep(unspool_bpf* bpf, uint64_t stack_time) {
  bpf->swept_at = stack_time;
  for (size_t index = bpf->processes.count; index-- > 0;) {
    struct process* process = (struct process*)bpf->processes.items + index;
    if (process->ended_by == 0 && kill((pid_t)process->pid, 0) != 0 && errno == ESRCH)
      process->ended_by = uwt_now();
    if (process->ended_by != 0 && process->ended_by < stack_time)
      unspool_bpf_forget(bpf, process->pid);
  }
}

int unspool_bpf_follow(unspool_bpf* bpf, const struct uwt_stack* stack) {
  if (stack->time > bpf->swept_at + SWEEP_NANOSECONDS) sweep(bpf, stack->time);
  if (stack->pid == 0 || stack->end == UWT_NO_USER_STATE) return 0;
  const struct process* process = find_process(bpf, stack->pid);
  if (!process || stack->time > process->read_at + FRESH_NANOSECONDS) {
    int result = update(bpf, stack->pid, stack->pid);
    // The first thread may have ended, and has no mappings then.
    if (result == -ESRCH && stack->tid != stack->pid) result = update(bpf, stack->pid, stack->tid);
    if (result < 0 && result != -ESRCH) return result;
    process = find_process(bpf, stack->pid);
  }
  if (!process || process->stale_generation == 0 || stack->generation == 0) return 0;
  return (int32_t)(process->stale_generation - stack->generation) >= 0 ? -ESTALE : 0;
}

bool unspool_bpf_locate(const unspool_bpf* bpf, uint32_t pid, uint64_t pc, unspool_bpf_site* site) {
  const struct process* process = find_process(bpf, pid);
  const struct region* region = process ? find_region(process->regions, pc) : NULL;
  if (!region || !region->module) return false;
  const struct uwt_module* module = region->module;
  *site = (unspool_bpf_site){region->mapped.path, module->identity.is_hash ? "" : module->hex,
                             pc - region->bias};
  return true;
}
