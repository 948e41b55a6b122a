// dl_iterate_phdr() gives the count, but under a lock that a signal handler must not take. So a
// constructor calls it once, and finds the variable itself among the dynamic linker's data. Since
// glibc 2.35, `struct rtld_global` has the lock that this thread then holds, the lock on TLS, and
// the count, in that order. Anything but one exact match is taken as no answer.
#include "self/load_count.h"

#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include <atomic>

#include "self/memory.h"

namespace unspool::self {
namespace {

struct LoaderState {
  pthread_mutex_t list_lock;
  pthread_mutex_t tls_lock;
  unsigned long long loads;
};

constinit std::atomic<const unsigned long long*> counter;

int search_dynamic_linker(dl_phdr_info* module, size_t /*size*/, void* /*unused*/) {
  if (module->dlpi_addr == 0 || module->dlpi_addr != getauxval(AT_BASE)) return 0;
  const long this_thread = system_call(SYS_gettid);
  const unsigned long long* found = nullptr;
  for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const uintptr_t start = module->dlpi_addr + segment.p_vaddr;
    for (uintptr_t at = start & -alignof(LoaderState);
         at + sizeof(LoaderState) <= start + segment.p_memsz; at += alignof(LoaderState)) {
      const LoaderState& state = *pointer_to<LoaderState>(at);
      if (state.list_lock.__data.__owner != this_thread ||
          state.list_lock.__data.__kind != PTHREAD_MUTEX_RECURSIVE ||
          state.tls_lock.__data.__kind != PTHREAD_MUTEX_RECURSIVE ||
          state.loads != module->dlpi_adds)
        continue;
      if (std::exchange(found, &state.loads) != nullptr) return 1;
    }
  }
  counter = found;
  return 1;
}

[[gnu::constructor]] void find_counter() { dl_iterate_phdr(search_dynamic_linker, nullptr); }

}  // namespace

std::optional<uint64_t> load_count() {
  const unsigned long long* found = counter;
  if (found == nullptr) return std::nullopt;
  return __atomic_load_n(found, __ATOMIC_ACQUIRE);
}

}  // namespace unspool::self
