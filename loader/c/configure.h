// Fits the walk in an eBPF object to the running kernel, whatever else that object holds.
#pragma once

#include "runtime/bpf/unwinder.h"

struct bpf_map;
struct bpf_object;

// One kind of process under one kind of kernel.
struct uwt_abi {
  const char* kernel;  // as `uname -m` prints it
  uint16_t machine;
  bool signs_return_addresses;
  struct uwt_process record;  // without mappings
};

struct uwt_object_maps {
  struct bpf_map* arena;
  struct bpf_map* processes;
  struct bpf_map* workspaces;
  const struct uwt_abi* kernel;  // the running one's own
};

// Returns zero or a negative errno.
int uwt_configure(struct bpf_object* object, uint64_t arena_limit, struct uwt_object_maps* maps);

// Null if the kernel cannot run such a process.
const struct uwt_abi* uwt_find_abi(const struct uwt_abi* kernel, uint16_t machine,
                                   uint8_t word_size);
