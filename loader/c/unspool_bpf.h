// The user-space half of unspool's eBPF unwinder. It fills the maps of any eBPF object that
// includes runtime/bpf/walk.h: it finds each process's sidecars, loads them, and keeps up as the
// code changes.
//
// One thread at a time may use an unspool_bpf. A result of type int is zero or a negative errno.
#ifndef UNSPOOL_BPF_H
#define UNSPOOL_BPF_H

#include "runtime/bpf/unwinder.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using): this is C

struct bpf_object;
typedef struct unspool_bpf unspool_bpf;

// Any field may be zero.
typedef struct unspool_bpf_options {
  // Bytes for tables and lists of mappings: 32 MiB by default, and just under 512 MiB at most.
  uint64_t room;
  // A directory that `unspool compile --store` writes. A module's sidecar is the one with its build
  // id, from beside it (its name with ".uwt" added) or else from here.
  const char* store;
  // Is called for a module that has none, and may compile one into the store. Meanwhile any process
  // can read the module at `file`, even if it is the vDSO, deleted, or in a container.
  void (*compile)(void* context, const char* file);
  // Is told why stacks will end in a module.
  void (*warn)(void* context, const char* module, const char* cause);
  void* context;
} unspool_bpf_options;

// Call it between opening the object and loading it, and the rest only once that is loaded.
// `options` may be null. On failure it returns null and sets errno, to ENOENT if the object lacks
// the walk. Close it before the object.
unspool_bpf* unspool_bpf_open(struct bpf_object* object, const unspool_bpf_options* options);
void unspool_bpf_close(unspool_bpf* bpf);

// Give it each stack, and it needs nothing else: it learns of new processes, reads a process's
// mappings again once they are 10 ms older than its stack, and forgets those that have ended. It
// reads only the fields before `pcs`. -ESTALE says to drop the stack, since code has been unmapped
// that the walk still had a table for.
int unspool_bpf_follow(unspool_bpf* bpf, const struct uwt_stack* stack);

// Reads a process's mappings now: before its first sample, or when you know that they have changed.
int unspool_bpf_update(unspool_bpf* bpf, uint32_t pid);
void unspool_bpf_forget(unspool_bpf* bpf, uint32_t pid);

// The strings last until the next call of the three above.
typedef struct unspool_bpf_site {
  const char* path;      // as the process sees it
  const char* build_id;  // in hexadecimal; empty if it has none
  uint64_t address;      // at link time
} unspool_bpf_site;

// False if `pc` is in no module.
bool unspool_bpf_locate(const unspool_bpf* bpf, uint32_t pid, uint64_t pc, unspool_bpf_site* site);

// NOLINTEND(modernize-use-using)

#ifdef __cplusplus
}
#endif

#endif
