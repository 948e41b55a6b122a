// An ELF core file, from the kernel, gdb or qemu-user.
#pragma once

#include <map>

#include "base/file.h"
#include "formats/process/memory.h"
#include "formats/process/thread_state.h"

namespace unspool {

struct Core {
  File file;
  const Arch* arch = nullptr;
  std::vector<ThreadState> threads{};  // the one that crashed comes first
  std::vector<Memory::Region> regions{};
  std::vector<Mapped> files{};  // from NT_FILE, which qemu-user does not write
  std::map<uint64_t, uint64_t> auxiliary_vector{};
  bool is_cut_short = false;

  Memory memory() const { return {regions, true}; }
  std::optional<uint64_t> auxiliary_value(uint64_t type) const;

  // The build id of the binary whose first page is at `address`, if that was dumped.
  Bytes build_id_at(Address address) const;
};

Core read_core(File file);

}  // namespace unspool
