#include "oracle/record/guest.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

namespace unspool::oracle {

Guest::Guest(const Machine& machine)
    : machine_(machine),
      reader_(reinterpret_cast<qemu_register_reader>(
          dlsym(RTLD_DEFAULT, std::string(machine.register_reader).c_str()))),
      buffer_(g_byte_array_sized_new(sizeof(trace::Registers))) {}

uint64_t Guest::get(unsigned reg) const {
  buffer_->len = 0;
  reader_(thread_cpu, buffer_, static_cast<int>(reg));
  uint64_t value = 0;
  std::memcpy(&value, buffer_->data, sizeof value);
  return buffer_->len == sizeof(uint32_t) ? static_cast<uint32_t>(value) : value;
}

trace::Registers Guest::registers() const {
  trace::Registers values{};
  for (unsigned reg = 0; reg < machine_.registers.size(); ++reg) values[reg] = get(reg);
  return values;
}

bool Guest::is_in_thumb_state() const {
  constexpr uint64_t kThumbBit = 1 << 5;
  return machine_.cpsr && (get(*machine_.cpsr) & kThumbBit) != 0;
}

const uint8_t* Guest::memory_at(uint64_t address) {
  if ((page_get_flags(address) & QEMU_PAGE_READ) == 0) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const uint8_t*>(guest_base + address);
}

uint64_t Guest::word_at(uint64_t address) const {
  uint64_t word = 0;
  const uint8_t* bytes = memory_at(address);
  if (bytes != nullptr) std::memcpy(&word, bytes, machine_.word_size);
  return word;
}

uint64_t Guest::return_address() const {
  if (machine_.links.empty()) return word_at(get(machine_.sp));
  return get(machine_.links[0]) & machine_.code_address_mask;
}

std::optional<Guest::Place> Guest::place_of(uint64_t address) {
  if (mappings_.empty()) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      Mapping& mapping = mappings_.emplace_back();
      char dash = 0;
      std::string permissions;
      std::istringstream(line) >> std::hex >> mapping.begin >> dash >> mapping.end >> permissions >>
          mapping.offset;
      if (line.contains('/') && !line.ends_with("(deleted)"))
        mapping.path = line.substr(line.find('/'));
    }
  }
  const uint64_t host = guest_base + address;
  const auto found = std::ranges::upper_bound(mappings_, host, {}, &Mapping::end);
  if (found == mappings_.end() || found->begin > host || found->path.empty()) return std::nullopt;
  return Place{found->path, host - found->begin + found->offset};
}

}  // namespace unspool::oracle
