// Helpers other than bpf_loop that call back, and a map of maps.
#include "corpus/bpf/common.h"

struct tally {
  uint64_t pc;
  uint32_t below;
};

static long count_row(void* map, const uint32_t* key, const struct row* row, struct tally* tally) {
  if (row->pc < tally->pc) tally->below += *key;
  return row->cfa_offset == 0;
}

PROGRAM(each_element) {
  struct tally tally = {.pc = context->pc};
  bpf_for_each_map_elem(&rows, count_row, &tally, 0);
  return tally.below;
}

static long step_in_mapping(void* task, void* mapping, void* unused) {
  BEGIN_TRACE(trace);
  table_step(trace, 8);
  return 0;
}

PROGRAM(in_a_mapping) {
  return bpf_find_vma(bpf_get_current_task_btf(), context->pc, step_in_mapping, NULL, 0);
}

// The loader supplies the template of the inner maps.
MAP(tables, HASH_OF_MAPS, uint64_t, uint32_t, 16);

PROGRAM(inner_map) {
  const uint64_t page = context->pc >> 16;
  LOOKUP(void, table, tables, &page);
  uint32_t index = 0;
#pragma nounroll
  for (int i = 0; i < 20; ++i) {
    const uint32_t* next = bpf_map_lookup_elem(table, &index);
    if (!next) break;
    index = *next;
  }
  return index;
}
