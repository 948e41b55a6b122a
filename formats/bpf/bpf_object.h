// An eBPF object file, linked as libbpf would link it.
#pragma once

#include <linux/bpf.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

struct btf;

namespace unspool {

struct BpfMap {
  std::string name;
  uint32_t type;  // a bpf_map_type, perhaps newer than our headers
  uint32_t key_size;
  uint32_t value_size;
  uint32_t max_entries;
  std::vector<uint8_t> initial_value{};  // of a section of global variables
  bool frozen = false;                   // read-only, so that the verifier knows its contents
  std::optional<uint32_t> inner{};       // the index of the template for a map of maps
};

struct BpfFunction {
  // What a global function, or one of the kernel's, may assume of an argument.
  struct Argument {
    enum class Kind : uint8_t { scalar, context, memory, size, constant } kind;
    uint32_t size = 0;
  };

  std::string name;
  uint32_t start;
  uint32_t end;
  bool global;  // verified once, on its own
  std::vector<Argument> arguments;
};

// What the loader fills in at an instruction, from the kernel.
struct BpfImport {
  enum class Kind : uint8_t {
    // The instruction's constant is an answer about the kernel's types.
    whether,
    number,
    type_id,
    // It has the offset of a field.
    number_field,
    pointer_field,  // to a structure
    other_field,
    // It loads the address of part of the kernel's configuration, or of a symbol if that exists.
    flag,
    setting,
    symbol,
    // It calls a kfunc.
    function,
  };
  enum class Result : uint8_t { number, object, memory };

  Kind kind;
  std::string name;
  std::optional<uint64_t> answer{};  // if the kernel's types give one
  std::vector<BpfFunction::Argument> arguments{};
  Result result = Result::number;
};

// In `instructions`, calls and function addresses are relative, and a map is named by its index.
struct BpfProgram {
  std::string name;
  bpf_prog_type type;
  std::vector<bpf_insn> instructions;
  std::vector<BpfFunction> functions;     // the program's own, then those that it calls
  std::vector<std::string> lines;         // "file:line" of each instruction, or empty
  std::map<uint32_t, BpfImport> imports;  // by instruction

  const BpfFunction& function_at(uint32_t index) const;
  const BpfImport* import_at(uint32_t index) const;  // or null
};

struct BpfObject {
  File file;  // in a form that libbpf accepts
  std::vector<BpfMap> maps;
  std::vector<BpfProgram> programs;

  // Both throw if there is none of that name.
  uint32_t map_index(std::string_view name) const;
  const BpfProgram& program(std::string_view name) const;
};

// `kernel_types` answer its questions about the kernel, if they are given.
BpfObject read_bpf_object(const File& file, const btf* kernel_types = nullptr);

constexpr bool is_wide(const bpf_insn& insn) { return insn.code == (BPF_LD | BPF_IMM | BPF_DW); }

// Calls and exits too.
constexpr bool is_jump(const bpf_insn& insn) {
  return BPF_CLASS(insn.code) == BPF_JMP || BPF_CLASS(insn.code) == BPF_JMP32;
}

constexpr bool is_may_goto(const bpf_insn& insn) {
  constexpr unsigned kConditionalPseudoJump = 0xe0;
  return insn.code == (BPF_JMP | kConditionalPseudoJump);
}

constexpr bool calls_function(const bpf_insn& insn) {
  return insn.code == (BPF_JMP | BPF_CALL) && insn.src_reg == BPF_PSEUDO_CALL;
}

}  // namespace unspool
