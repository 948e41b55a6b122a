// The code that one process has mapped.
#pragma once

#include "formats/process/thread_state.h"
#include "walker/modules/module.h"

namespace unspool {

struct Mapping {
  Range range;
  uint64_t origin;  // where the first byte of the file would be; zero for anonymous memory
  Module* module;
};

class AddressSpace {
 public:
  // Both replace whatever is there.
  void map(const Mapped& mapped, Module& module);
  void unmap(Range range);

  bool overlaps(Range range) const;
  auto mappings() const { return mappings_ | std::views::values; }

  const Mapping* find(uint64_t address) const {
    const auto next = mappings_.upper_bound(address);
    return next != mappings_.end() && next->second.range.begin <= address ? &next->second : nullptr;
  }

  // A call may be the last instruction of a mapping.
  const Mapping* find_frame(uint64_t pc, bool after_call) const {
    const Mapping* mapping = find(pc);
    return mapping == nullptr && after_call ? find(pc - 1) : mapping;
  }

  struct FoundSymbol {
    Module* module;
    Address address;  // link-time
    uint64_t bias;
  };
  std::optional<FoundSymbol> find_symbol(const Arch& arch, std::string_view name) const;

  // Clears the bits above every address in use, where a signature may be.
  uint64_t address_mask(uint64_t stack_pointer) const;

  // As far as addresses show: a 64-bit process has at least its vDSO above 4 GiB.
  bool is_32_bit() const {
    return !mappings_.empty() && mappings_.rbegin()->first <= uint64_t{1} << 32;
  }

  // Differs between any two spaces whose files differ.
  uint64_t file_version() const { return file_version_; }

 private:
  std::map<uint64_t, Mapping> mappings_;  // by the end of the range
  uint64_t file_version_ = 0;
};

// Visits the run-time range and the load bias of each segment of `elf` that `mapping` shows.
void for_each_segment(const Mapping& mapping, const ElfFile& elf,
                      FunctionRef<void(Range, uint64_t bias)> visit);

}  // namespace unspool
