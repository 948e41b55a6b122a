// What the oracle knows of each architecture. It shares no decoder with the emulator, which it
// tests.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace unspool::oracle {

// All that a shadow stack needs to know of an instruction. A direct branch is `other`.
enum class Flow : uint8_t { other, call, ret, indirect_jump };

struct SystemCalls {
  std::vector<int64_t> mmap;
  std::vector<int64_t> sigaction;
  std::vector<int64_t> sigreturn;
};

// Registers go by gdb's numbers, as in qemu.
struct Machine {
  std::string_view name;  // qemu's, which is also ours
  std::string_view cpu;   // the value of qemu's -cpu
  std::string_view register_reader;
  unsigned word_size;
  uint64_t code_address_mask;
  std::vector<std::string_view> registers;  // "" is one that rows cannot name
  unsigned sp;
  std::vector<unsigned> links{};  // the usual link registers; none if a call pushes
  std::optional<unsigned> cpsr{};
  unsigned vector_granules = 0;  // what the rows of a scalable frame multiply by, on `cpu`
  SystemCalls system_calls;
  Flow (*flow_of)(std::span<const uint8_t> instruction, bool thumb);

  // How many bytes a call pushes.
  unsigned pushed() const { return links.empty() ? word_size : 0; }
};

const Machine* find_machine(std::string_view name);

}  // namespace unspool::oracle
