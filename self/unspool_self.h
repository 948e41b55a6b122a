// The stack of the calling process. Link it with `pkg-config unspool-self`.
#ifndef UNSPOOL_SELF_H
#define UNSPOOL_SELF_H

#include <unspool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Writes the PC and then each return address to `pcs`, and returns how many. `ucontext` is what a
// signal handler is given. If it is null, the first address is in the caller. `end` may be null.
//
// It is async-signal-safe, needs no call before it, keeps `errno`, and never faults.
size_t unspool_backtrace(const void* ucontext, uint64_t* pcs, size_t capacity, unspool_end* end);

// NOLINTBEGIN(modernize-*): this is C
typedef struct unspool_site {
  uint64_t address;   // link-time
  char build_id[65];  // in hexadecimal, up to 64 digits; empty if the module has none
  char path[1024];
} unspool_site;
// NOLINTEND(modernize-*)

// Says where `pc` is, or returns false if that is in no module. As safe as a backtrace.
bool unspool_locate(uint64_t pc, unspool_site* site);

// A module's sidecar is found if it is beside the module, with ".uwt" added to its name. This gives
// one that is elsewhere, for the module with its build id, whenever that is loaded. It allocates.
// On failure it sets `*error`, unless `error` is null, to a constant string.
bool unspool_use_sidecar(const char* path, const char** error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
