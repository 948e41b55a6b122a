#include "verifier/interpreter.h"

#include <llvm/Support/SaveAndRestore.h>

#include "verifier/operations.h"

namespace unspool {
namespace {

// An address is a region's number, then an offset into it.
constexpr unsigned kOffsetBits = 40;

constexpr bool is_arithmetic(unsigned code) {
  return BPF_CLASS(code) == BPF_ALU || BPF_CLASS(code) == BPF_ALU64;
}

// One instruction that stays within a function. `kCode` is a constant, so each copy of this is just
// the few host instructions that it needs. Returns how far to jump.
template <unsigned kCode>
[[gnu::always_inline]] inline int execute(const bpf_insn& insn, std::span<uint64_t> regs,
                                          const Interpreter& machine) {
  constexpr unsigned kClass = BPF_CLASS(kCode);
  constexpr unsigned kSize = access_size(kCode);
  using Word = std::conditional_t<kClass == BPF_ALU || kClass == BPF_JMP32, uint32_t, uint64_t>;
  uint64_t& target = regs[insn.dst_reg];
  const uint64_t operand = BPF_SRC(kCode) == BPF_X ? regs[insn.src_reg] : insn.imm;

  if constexpr (is_arithmetic(kCode)) {
    target = compute<Word>(BPF_OP(kCode), target, operand);
  } else if constexpr (kCode == (BPF_JMP | BPF_JA)) {
    return insn.off;
  } else if constexpr (kClass == BPF_JMP || kClass == BPF_JMP32) {
    return holds<Word>(BPF_OP(kCode), target, operand) ? insn.off : 0;
  } else if constexpr (kClass == BPF_LD || BPF_MODE(kCode) != BPF_MEM) {
    fail("unknown eBPF instruction {:#x}", kCode);
  } else if constexpr (kClass == BPF_LDX) {
    uint64_t value = 0;
    std::memcpy(&value, machine.readable(regs[insn.src_reg] + insn.off, kSize).data(), kSize);
    target = value;
  } else {
    const uint64_t value = kClass == BPF_STX ? regs[insn.src_reg] : insn.imm;
    std::memcpy(machine.writable(target + insn.off, kSize).data(), &value, kSize);
  }
  return 0;
}

}  // namespace

Interpreter::Interpreter(const BpfProgram& program, Helpers helpers)
    : program_(program),
      helpers_(std::move(helpers)),
      stack_(size_t{kFrameSize} * kMaxCallDepth),
      stack_address_(expose(stack_)) {}

uint64_t Interpreter::expose(std::span<uint8_t> memory) {
  regions_.push_back({memory.data(), memory.size(), memory.size()});
  return (regions_.size() - 1) << kOffsetBits;
}

uint64_t Interpreter::expose_read_only(Bytes memory) {
  regions_.push_back({const_cast<uint8_t*>(memory.data()), memory.size(), 0});
  return (regions_.size() - 1) << kOffsetBits;
}

void Interpreter::set_global_data(uint32_t map, uint64_t address) {
  global_data_.resize(std::max<size_t>(global_data_.size(), map + 1));
  global_data_[map] = address;
}

Bytes Interpreter::readable(uint64_t address, uint64_t size) const {
  const uint64_t region = address >> kOffsetBits;
  const uint64_t offset = low_bits(address, kOffsetBits);
  if (region >= regions_.size() || offset + size > regions_[region].size) {
    fail("the eBPF program read outside its memory");
  }
  return {regions_[region].bytes + offset, size};
}

std::span<uint8_t> Interpreter::writable(uint64_t address, uint64_t size) const {
  const uint64_t region = address >> kOffsetBits;
  const uint64_t offset = low_bits(address, kOffsetBits);
  if (region >= regions_.size() || offset + size > regions_[region].writable_size) {
    fail("the eBPF program wrote outside its memory");
  }
  return {regions_[region].bytes + offset, size};
}

uint64_t Interpreter::run(uint64_t context) {
  executed_ = 0;
  helper_calls_ = 0;
  iterations_.clear();
  return call(0, std::array<uint64_t, 5>{context}, 0);
}

uint64_t Interpreter::wide_constant(const bpf_insn* insn) const {
  switch (insn->src_reg) {
    case BPF_PSEUDO_MAP_IDX: return insn->imm;
    case BPF_PSEUDO_MAP_IDX_VALUE: return global_data_.at(insn->imm) + insn[1].imm;
    case BPF_PSEUDO_FUNC: return insn - program_.instructions.data() + 1 + insn->imm;
    default: return static_cast<uint32_t>(insn->imm) | static_cast<uint64_t>(insn[1].imm) << 32;
  }
}

uint64_t Interpreter::call_helper(int32_t helper, Arguments arguments, unsigned depth) {
  ++helper_calls_;
  if (helper != BPF_FUNC_loop) return helpers_(helper, arguments);
  llvm::SaveAndRestore outer(is_in_loop_, true);
  for (uint64_t index = 0; index < arguments[0];) {
    const uint64_t before = executed_;
    const uint64_t stop =
        call(arguments[1], std::array<uint64_t, 5>{index++, arguments[2]}, depth + 1);
    if (!outer.get()) iterations_.push_back(executed_ - before);
    if (stop != 0) return index;
  }
  return arguments[0];
}

// The program is ours, so its jumps are trusted; its accesses depend on tables, and are not.
[[gnu::flatten]] uint64_t Interpreter::call(uint64_t start, Arguments arguments, unsigned depth) {
  if (depth == kMaxCallDepth) fail("the eBPF program calls too deep");
  Registers regs{};
  std::ranges::copy(arguments, &regs[BPF_REG_1]);
  regs[BPF_REG_10] = stack_address_ + stack_.size() - uint64_t{depth} * kFrameSize;
  const Arguments outgoing(&regs[BPF_REG_1], 5);

  uint64_t count = 1;
  for (const bpf_insn* insn = &program_.instructions[start];; ++insn, ++count) {
    const auto step = [&]<unsigned kCode> {
      if constexpr (kCode == (BPF_LD | BPF_IMM | BPF_DW)) {
        regs[insn->dst_reg] = wide_constant(insn);
        ++insn;
      } else if constexpr (kCode == (BPF_JMP | BPF_CALL)) {
        const uint64_t callee = insn - program_.instructions.data() + 1 + insn->imm;
        regs[0] = calls_function(*insn) ? call(callee, outgoing, depth + 1)
                                        : call_helper(insn->imm, outgoing, depth);
      } else {
        insn += execute<kCode>(*insn, regs, *this);
      }
    };
    if (insn->code == (BPF_JMP | BPF_EXIT)) break;
    // Compiles to one jump table over the 256 codes.
    [&, code = insn->code]<unsigned... kCodes>(std::integer_sequence<unsigned, kCodes...>) {
      (void)((code == kCodes && (step.template operator()<kCodes>(), true)) || ...);
    }(std::make_integer_sequence<unsigned, 256>());
  }
  executed_ += count;
  return regs[0];
}

}  // namespace unspool
