// A walker that works as other eBPF profilers do. For each frame it looks up the mapping and the
// page, makes a map lookup for each step of a binary search, and reads the stack word by word.
// It is spared their tail calls and their maps of maps, so it is if anything the faster.
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bench/ebpf/baseline.h"

char baseline_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct baseline_config config = {};

#define MAP(name, kind, flags, key_type, value_type, count) \
  struct {                                                  \
    __uint(type, BPF_MAP_TYPE_##kind);                      \
    __uint(map_flags, flags);                               \
    __uint(max_entries, count);                             \
    __type(key, key_type);                                  \
    __type(value, value_type);                              \
  } name SEC(".maps")

MAP(mappings, LPM_TRIE, BPF_F_NO_PREALLOC, struct baseline_address, struct baseline_mapping, 4096);
MAP(pages, HASH, 0, struct baseline_page, struct baseline_rows, 4096);
MAP(rows, ARRAY, BPF_F_MMAPABLE, uint32_t, struct baseline_row, 1 << 21);
MAP(stack, ARRAY, BPF_F_MMAPABLE, uint32_t, struct baseline_stack, 1);

struct walk {
  struct baseline_stack* stack;
  uint64_t pc, sp, fp;
  uint32_t pid;
};

static __always_inline const struct baseline_row* find_row(uint32_t pid, uint64_t pc) {
  const struct baseline_address key = {96, bpf_htonl(pid), bpf_cpu_to_be64(pc)};
  const struct baseline_mapping* mapping = bpf_map_lookup_elem(&mappings, &key);
  if (!mapping) return 0;
  const uint64_t address = pc - mapping->bias;
  const struct baseline_page page = {mapping->module, address >> BASELINE_PAGE_BITS};
  const struct baseline_rows* range = bpf_map_lookup_elem(&pages, &page);
  if (!range) return 0;

  uint32_t low = range->first;
  uint32_t high = range->end;
  for (int step = 0; step <= BASELINE_PAGE_BITS && low < high; ++step) {
    const uint32_t middle = (low + high) / 2;
    const struct baseline_row* row = bpf_map_lookup_elem(&rows, &middle);
    if (!row) return 0;
    if (row->offset_in_page <= (uint16_t)address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const uint32_t found = low - 1;
  return bpf_map_lookup_elem(&rows, &found);
}

static long unwind_frame(uint64_t depth, struct walk* walk) {
  walk->stack->pcs[depth % BASELINE_MAX_FRAMES] = walk->pc;
  const struct baseline_row* row = find_row(walk->pid, walk->pc - (depth > 0));
  if (!row || row->base == BASELINE_STOP) return 1;
  walk->sp = (row->base == BASELINE_SP ? walk->sp : walk->fp) + row->cfa_offset;
  if (row->fp_slot && bpf_probe_read_user(&walk->fp, 8, (void*)(walk->sp - row->fp_slot))) return 1;
  return bpf_probe_read_user(&walk->pc, 8, (void*)(walk->sp - row->ra_slot)) != 0;
}

SEC("raw_tp")
int on_request(void* context) {
  const uint32_t zero = 0;
  struct walk walk = {bpf_map_lookup_elem(&stack, &zero), .pid = bpf_get_current_pid_tgid() >> 32};
  if (!walk.stack) return 0;
  const char* saved = (const char*)bpf_task_pt_regs(bpf_get_current_task_btf());
  bpf_probe_read_kernel(&walk.pc, 8, saved + config.pc_offset);
  bpf_probe_read_kernel(&walk.sp, 8, saved + config.sp_offset);
  bpf_probe_read_kernel(&walk.fp, 8, saved + config.fp_offset);
  walk.stack->depth = bpf_loop(BASELINE_MAX_FRAMES, unwind_frame, &walk, 0);
  return 0;
}
