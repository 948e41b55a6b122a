// The eBPF unwinder, and the data that a loader puts into its maps, real or simulated.
#pragma once

#include <map>
#include <unordered_map>

#include "compiler/sidecar.h"
#include "formats/bpf/bpf_object.h"
#include "runtime/bpf/unwinder.h"

namespace unspool {

// The object that is built into this program.
File unwinder_object_file();

// The unwinder, configured for an arena that holds `arena_limit` bytes.
BpfObject unwinder_object(uint64_t arena_limit);

// The kernel's limit on an offset into a map value, less what the program reads past one.
constexpr uint64_t kMaxArenaLimit = (uint64_t{1} << 29) - 2 * UWT_ARENA_SLACK;

// Shares out the value of the `arena` map. Nothing is ever moved, so the program can run meanwhile.
class Arena {
 public:
  explicit Arena(std::span<uint8_t> value);

  // Returns the offset of the copy. Throws if there is no room.
  uint32_t add(Bytes bytes);
  void remove(uint32_t offset);

  template <class T>
  std::span<T> array_at(uint32_t offset, size_t count) const {
    return {reinterpret_cast<T*>(&value_[offset]), count};
  }
  uwt_arena view() const { return {value_.data(), value_.size() - UWT_ARENA_SLACK}; }

  // The room that a sidecar and one process's mappings of it take.
  static uint64_t bytes_for(const Sidecar& sidecar);

 private:
  std::span<uint8_t> value_;
  std::map<uint32_t, uint32_t> free_;  // sizes by offset; no two are adjacent
  std::unordered_map<uint32_t, uint32_t> used_;
};

// The mappings for the part within `mapped` of a table whose copy is at `offset` in the arena, and
// whose binary was loaded `bias` above its link-time addresses.
std::vector<uwt_mapping> mappings_of(const Sidecar& sidecar, uint32_t offset, uint64_t bias,
                                     Range mapped = kEveryAddress);

// The record for a process of `arch` under a kernel of `kernel`, without mappings or a generation.
// Throws if that kernel cannot run it.
uwt_process process_record(const Arch& arch, const Arch& kernel);

// Visits each register that a struct pt_regs has for such a process, kPc among them.
void read_saved_registers(const uwt_process& process, Bytes saved,
                          FunctionRef<void(Register, uint64_t)> visit);

}  // namespace unspool
