// From a return address to its roots. Reading a value never passes the end of its bytes.
#pragma once

#include "runtime/table.h"

#ifdef __cplusplus
extern "C" {
#endif

struct uwt_bytes {
  const uint8_t* next;
  const uint8_t* end;
  bool failed;  // something was cut short, and was read as zero
};

struct uwt_value {
  uint8_t tag;  // enum uwt_value_tag
  uint16_t dwarf;
  uint16_t size;
  int64_t number;
};

struct uwt_root {
  struct uwt_value base;
  struct uwt_value derived;
};

struct uwt_root_set {
  struct uwt_bytes bytes;
  uint64_t count;  // of the roots that are left
  uint16_t dwarf_sp;
};

uint64_t uwt_read_unsigned(struct uwt_bytes* bytes);
int64_t uwt_read_signed(struct uwt_bytes* bytes);
struct uwt_value uwt_read_value(struct uwt_bytes* bytes, uint16_t dwarf_sp);

// Sets are numbered from 1.
enum { UWT_NO_SET = 0, UWT_UNKNOWN_SET = INT32_MAX };

UWT_INLINE uint32_t uwt_set_of(const struct uwt_safepoints* index, uint32_t record) {
  return index->header.set_size == 2 ? ((const uint16_t*)index->sets)[record]
                                     : ((const uint32_t*)index->sets)[record];
}

// UWT_UNKNOWN_SET if the stack map was damaged, or its statepoints at this address disagree.
uint32_t uwt_find_root_set(const struct uwt_table* table, uint64_t address);

struct uwt_root_set uwt_root_set_at(const struct uwt_table* table, uint32_t set);
bool uwt_next_root(struct uwt_root_set* roots, struct uwt_root* root);

#ifdef __cplusplus
}
#endif
