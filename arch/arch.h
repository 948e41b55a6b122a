// Everything that differs between architectures, as data. Each has one file that fills in an Arch.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "arch/row.h"
#include "base/bytes.h"

namespace unspool {

struct RegisterInfo {
  std::string_view name;
  uint16_t dwarf;
  bool callee_saved = false;
  uint16_t older_dwarf = dwarf;  // a number that some compilers still use
};

// Code that returns from a signal handler, and where the kernel left the interrupted registers.
struct SignalTrampoline {
  std::string_view code;     // the instructions that make the sigreturn system call
  int32_t registers_offset;  // from the stack pointer to the words of `Arch::signal_registers`
  size_t holds_for = code.size();  // the bytes of `code` at which that offset is right
};

// Where code that keeps a frame pointer leaves its caller's state, in words from that pointer.
struct FrameRecord {
  Register pointer = kFp;
  int8_t link = 0;  // the caller's frame pointer
  int8_t return_address = 1;
  int8_t end = 2;
  bool ends_frame = true;  // otherwise the CFA may be anywhere above `end`
};

// Where a thread's vector length is recorded. DWARF counts it in granules, which we call VG.
struct ScalableVectors {
  uint8_t granule_bytes = 0;
  std::vector<uint16_t> usual_granules{};  // that processors have, shortest first
  uint32_t core_note = 0;                  // has the length in bytes, as 16 bits at `core_offset`
  uint8_t core_offset = 0;
  std::optional<uint8_t> perf_register{};  // has it in granules
};

struct RelocationTypes {
  uint32_t absolute, relative, irelative, global_data, jump_slot;
};

struct Arch {
  std::string_view name;
  std::vector<std::string_view> uname_names;
  std::string_view breakpad_name;
  std::string_view llvm_triple;
  std::string_view llvm_features{};
  uint16_t elf_machine;
  uint8_t word_size;
  uint8_t instruction_alignment;
  uint8_t stack_alignment;  // at calls between modules
  uint16_t red_zone = 0;
  uint8_t callee_may_pop = 0;  // bytes that a function which returns a struct removes
  uint64_t code_address_mask;  // clears the Thumb bit and pointer-authentication codes
  bool has_thumb = false;      // Mode::alternate exists, and bit 0 of a pointer to code selects it
  bool has_literal_pools = false;  // compilers put data among a function's instructions
  bool signs_return_addresses = false;
  bool throws_by_exidx = false;  // rather than by .eh_frame
  uint8_t sframe_abi = 0;        // its number in an SFrame header, if it has one

  // The stack pointer, the frame pointer, the other general registers, then the floating-point
  // registers that are callee-saved.
  std::vector<RegisterInfo> registers;
  uint8_t general_count;
  uint8_t frame_pointer_count = 1;
  FrameRecord frame_record{};
  std::string_view pc_name;
  uint16_t dwarf_pc;
  std::optional<uint16_t> dwarf_vector_granules{};
  ScalableVectors scalable_vectors{};
  std::string_view link_register_name{};  // empty where a call pushes the return address
  std::string_view shadow_stack_name{};   // points to a second stack, for return addresses, if used
  std::string_view plt_base_name{};       // holds the GOT's address on entry to a PLT stub
  std::string_view assembler_prefix{};    // before a register's name in a directive
  std::string_view breakpad_prefix{};     // and in a Breakpad rule

  RelocationTypes relocations;
  std::vector<std::string_view> padding;  // byte sequences that tools put between functions

  // Register names in the order in which others store them; "" is one that we do not use.
  uint64_t perf_mask;
  std::vector<std::string_view> perf_registers;
  uint16_t core_registers_offset;  // of pr_reg in an NT_PRSTATUS note
  std::vector<std::string_view> core_registers;
  std::vector<std::string_view> signal_registers;
  std::vector<SignalTrampoline> signal_trampolines;

  // What follows the call of a thread's function, where the C library does not mark it outermost.
  std::vector<std::string_view> thread_exits{};

  // The 64-bit kernel that can also run this architecture, and `core_registers` as that one has
  // them.
  std::string_view compat_kernel{};
  std::vector<std::string_view> compat_registers{};

  // Worked out from the above by complete().
  std::optional<Register> link_register{};
  std::optional<Register> shadow_stack_pointer{};
  // The one definition of a function's entry: the rules that hold at its first instruction.
  Location entry_cfa{};
  Location entry_ra{};
  RegisterSet callee_saved{};  // without the stack pointer and the link register
  std::vector<Register> by_dwarf{};
  std::vector<Register> perf_order{};  // the lists of names, with kNoRegister for ""
  std::vector<Register> core_order{};
  std::vector<Register> signal_order{};

  RegisterSet all() const { return RegisterSet::first(registers.size()); }
  RegisterSet general() const { return RegisterSet::first(general_count); }
  RegisterSet frame_pointers() const {
    return RegisterSet::first(kFp + frame_pointer_count) - RegisterSet::of(kSp);
  }

  // The instruction sets that code may be in, the likeliest first.
  std::span<const Mode> modes() const;
  bool has_one_mode() const { return !has_thumb; }

  // Where a pointer to code leads, and the reverse.
  CodeAddress code_address(Address pointer) const {
    if (!has_thumb || pointer % 2 == 0) return {pointer};
    return {pointer - 1, Mode::alternate};
  }
  static Address pointer_to(CodeAddress code) {
    return code.address + (code.mode == Mode::alternate ? 1 : 0);
  }

  // Both give kPc for the program counter.
  std::optional<Register> find_register(std::string_view register_name) const;
  [[gnu::always_inline]] std::optional<Register> from_dwarf(uint64_t number) const {
    if (number >= by_dwarf.size() || by_dwarf[number] == kNoRegister) return std::nullopt;
    return by_dwarf[number];
  }

  // Also names kCfa and kPc. Throws for an index that is no register.
  std::string_view name_of(Register reg) const;
  unsigned size_of(Register reg) const { return reg < general_count ? word_size : 8; }

  // The row at a function's first instruction.
  Row entry_row() const;

  // Whether the row could be that of a function's first instruction.
  bool is_entry_row(const Row& row) const;

  // The signal trampoline that `code` starts with, or null.
  const SignalTrampoline* find_trampoline(Bytes code) const;

  // The row that describes `code`, if it starts with a signal trampoline.
  std::optional<RangedRow> signal_trampoline_row(Address address, Bytes code) const;

  // How many bytes at the start of `code` are padding.
  size_t padding_length(Bytes code) const;
};

std::span<const Arch* const> all_archs();
const Arch* find_arch(std::string_view name);  // ours, or what `uname -m` prints
const Arch* find_arch(uint16_t elf_machine, unsigned word_size);

// As the command line writes it: "rsp+16", "[cfa-8]", "[rsp+40]+8". `reg` stands in for `same`.
std::string to_string(const Arch& arch, const Location& location, Register reg = kNoRegister);

// What follows a return address's location: " (signed)", for one.
std::string_view describe_signature(bool is_signed, SigningKey key);

// "cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]", with the rules of `shown` only.
std::string describe_row(const Arch& arch, const Row& row, RegisterSet shown);

// The descriptors.
Arch complete(Arch arch);
const Arch& x86_64_arch();
const Arch& i386_arch();
const Arch& aarch64_arch();
const Arch& arm_arch();
const Arch& riscv64_arch();

}  // namespace unspool
