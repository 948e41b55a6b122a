// The sidecars of the modules that processes have mapped, each in the arena once.
#pragma once

#include "loader/c/code_file.h"
#include "loader/c/maps.h"
#include "loader/c/unspool_bpf.h"

struct uwt_module {
  struct uwt_module* next;
  struct uwt_identity identity;
  char hex[2 * UWT_LONGEST_ID + 1];  // of the identity
  size_t users;
  struct uwt_table table;  // in the arena; without a sidecar, all zero
  uint32_t offset;
};

struct uwt_tables {
  struct uwt_maps* maps;
  unspool_bpf_options options;
  struct uwt_module* modules;
};

// The module behind a mapping, with one more user. Null, after a warning, if it cannot be read.
struct uwt_module* uwt_use_module(struct uwt_tables* tables, uint32_t pid,
                                  const struct uwt_mapped* mapped, uint64_t* bias);

// Frees the modules that have no user, but for the last few that were used.
void uwt_trim_modules(struct uwt_tables* tables, size_t most_idle);
