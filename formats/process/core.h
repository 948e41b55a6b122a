// An ELF core file, from the kernel, gdb or qemu-user.
#pragma once

#include <map>

#include "base/file.h"
#include "formats/process/memory.h"
#include "formats/process/thread_state.h"

namespace unspool {

// The signal for which a core was written.
struct FatalSignal {
  std::string signal;
  std::optional<uint64_t> address{};  // that the processor could not read, write or run
};

struct Core {
  File file;
  const Arch* arch = nullptr;
  std::vector<ThreadState> threads{};  // the one that crashed comes first
  std::vector<Memory::Region> regions{};
  std::vector<Mapped> files{};  // from NT_FILE, which qemu-user does not write
  std::map<uint64_t, uint64_t> auxiliary_vector{};
  std::string_view process_name{};
  std::optional<FatalSignal> fault{};  // of the first thread
  bool is_cut_short = false;

  Memory memory() const { return {regions, true}; }
  std::optional<uint64_t> auxiliary_value(uint64_t type) const;

  // The start of the binary that is mapped at `address`, if that was dumped.
  Bytes first_page_at(Address address) const;
};

// What tells one binary from another in its first page, which a core keeps.
struct FirstPage {
  std::vector<uint8_t> build_id{};
  std::vector<uint8_t> go_build_id{};
  Address entry = 0;
  std::vector<Range> code{};
};

// Nothing if `bytes` is not the start of an ELF file.
std::optional<FirstPage> read_first_page(Bytes bytes);

Core read_core(File file);

}  // namespace unspool
