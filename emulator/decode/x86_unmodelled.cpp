// The x86 instructions whose results are not followed. All that matters is what they may write.
//
// LLVM lists the registers. Of memory it says only "may store" or "has side effects", which it also
// says of prefetches and fences, and not how much. So an opcode with a memory operand is taken to
// write it unless LLVM or a list here says that it only reads, and the width is the one that
// Intel's syntax spells out. The few opcodes that write memory without naming it are listed too.
#include "emulator/decode/x86_unmodelled.h"

#include <llvm/ADT/StringSwitch.h>

namespace unspool {
namespace {

using Op = Effect::Op;
using Kind = X86Operand::Kind;
using Memory = X86Writes::Memory;
using Names = std::initializer_list<std::string_view>;

constexpr uint16_t kCacheLine = 64;

bool is_one_of(std::string_view name, Names names) {
  return std::ranges::find(names, name) != names.end();
}

bool starts_with_any(std::string_view name, Names starts) {
  return std::ranges::any_of(starts, [&](auto start) { return name.starts_with(start); });
}

bool contains_any(std::string_view name, Names parts) {
  return std::ranges::any_of(parts, [&](auto part) { return name.contains(part); });
}

bool may_write_operand(const LlvmMc::Decoded& decoded) {
  const llvm::MCInstrDesc& description = *decoded.description;
  const bool is_unexplained = description.hasUnmodeledSideEffects() && !description.mayLoad();
  // LLVM forgets to say so of a few stores, but each has its memory first.
  const bool is_only_result =
      description.operands()[0].OperandType == llvm::MCOI::OPERAND_MEMORY && !description.mayLoad();
  if (!description.mayStore() && !is_unexplained && !is_only_result) return false;
  return !starts_with_any(
      decoded.name, {"PREFETCH", "VGATHERPF", "VSCATTERPF", "CLFLUSH", "CLWB",      "CLDEMOTE",
                     "LDMXCSR",  "VLDMXCSR",  "FXRSTOR",    "XRSTOR",  "LDTILECFG", "PTWRITE",
                     "VEXPAND",  "VPEXPAND",  "BOUNDS",     "INV",     "LGDT",      "LIDT",
                     "LDS",      "LES",       "LFS",        "LGS",     "LSS",       "LWP"});
}

// Zero if the assembler's syntax does not give one.
uint16_t width_of_operand(const LlvmMc& llvm, const LlvmMc::Decoded& decoded) {
  const std::string text = llvm.print_in_intel_syntax(decoded);
  const size_t end = text.find(" ptr ");
  if (end == std::string::npos) return 0;
  const size_t begin = text.find_last_of(" \t", end - 1) + 1;
  return llvm::StringSwitch<uint16_t>(std::string_view(text).substr(begin, end - begin))
      .Case("byte", 1)
      .Case("word", 2)
      .Case("dword", 4)
      .Case("qword", 8)
      .Case("tbyte", 10)
      .Case("xmmword", 16)
      .Case("ymmword", 32)
      .Case("zmmword", 64)
      .Default(0);
}

// Of the opcodes that save a processor's state. How much `xsave` writes is up to the processor.
uint16_t size_of_save_area(std::string_view mnemonic) {
  return llvm::StringSwitch<uint16_t>(mnemonic)
      .Case("FXSAVE", 512)
      .Case("FSAVE", 108)
      .Case("STTILECFG", 64)
      .Case("STTILECFG_EVEX", 64)
      .Case("FSTENV", 28)
      .Case("SGDT", 10)
      .Case("SIDT", 10)
      .Default(Effect::kUnbounded);
}

X86Writes memory_written_by(const LlvmMc& llvm, const LlvmMc::Decoded& decoded,
                            std::string_view mnemonic, bool has_memory_operand) {
  const std::string_view name = decoded.name;
  if (is_one_of(name.substr(0, name.size() - 1), {"STOS", "MOVS", "INS"})) {
    const size_t log_size = std::string_view("BWLQ").find(name.back());
    return {Memory::string, static_cast<uint16_t>(1 << log_size % 4)};
  }
  if (name.contains("MASKMOVDQU")) return {Memory::at_destination, 16};
  if (name.starts_with("MMX_MASKMOVQ")) return {Memory::at_destination, 8};
  if (starts_with_any(name, {"XSTORE", "XCRYPT", "XSHA"}))
    return {Memory::at_destination, Effect::kUnbounded};
  if (starts_with_any(name, {"MOVDIR64B", "ENQCMD"})) return {Memory::at_register, kCacheLine};
  if (mnemonic == "CLZERO") return {Memory::cache_line};
  if (!has_memory_operand || !may_write_operand(decoded)) return {};

  if (name.starts_with("TILESTORED")) return {Memory::rows, Effect::kUnbounded};
  const uint16_t width = width_of_operand(llvm, decoded);
  if (width == 0) return {Memory::maybe_operand, size_of_save_area(mnemonic)};
  if (is_one_of(mnemonic, {"BTC", "BTR", "BTS"}) && name.ends_with("mr"))
    return {Memory::bit_of_operand, width};
  const bool is_partial =
      name.ends_with('k') || contains_any(name, {"MASKMOV", "COMPRESS", "CFCMOV", "ARPL"});
  return {is_partial || decoded.description->mayLoad() ? Memory::maybe_operand : Memory::operand,
          width};
}

bool is_exotic(std::string_view name, std::string_view mnemonic) {
  const bool moves_system_register =
      mnemonic == "MOV" && contains_any(name, {"cr", "rc", "dr", "rd", "sr", "sm"});
  return moves_system_register ||
         is_one_of(mnemonic, {"IN",     "INSB", "INSW",   "INSL", "OUT",  "OUTSB",  "OUTSW",
                              "OUTSL",  "CLI",  "STI",    "CLTS", "INVD", "WBINVD", "INVLPG",
                              "LGDT",   "LIDT", "LLDT",   "LTR",  "LMSW", "RDMSR",  "WRMSR",
                              "SWAPGS", "ARPL", "BOUNDS", "LDS",  "LES",  "LSS",    "INTO"});
}

void lift_string_store(uint16_t size, X86Instruction& instruction) {
  Draft& draft = instruction.draft;
  const Register destination = instruction.registers.numbered(X86Registers::di);
  const Register count = instruction.registers.numbered(X86Registers::cx);
  if (instruction.prefixes.short_address) return draft.store_somewhere(instruction.pointer);
  if (instruction.prefixes.repeats) return draft.maybe_store_each(destination, size, count);
  // The ABI keeps the direction flag clear.
  draft.store(kNoRegister, destination, 0, size);
  draft.add(destination, destination, size);
  draft.overwrites.erase(destination);
}

void lift_stores(const X86Writes& writes, X86Instruction& instruction) {
  Draft& draft = instruction.draft;
  const Register pointer = instruction.pointer;
  const auto store_to_operand = [&](Op op) {
    instruction.access({op, kNoRegister, kNoRegister, kNoRegister, writes.size},
                       *instruction.find(Kind::memory));
  };
  const auto store_at = [&](Register base, int64_t offset, uint16_t size) {
    if (instruction.prefixes.short_address || base == kNoRegister) {
      draft.store_somewhere(pointer);
    } else {
      draft.maybe_store(base, offset, size);
    }
  };
  switch (writes.memory) {
    case Memory::none: return;
    case Memory::operand: return store_to_operand(Op::store);
    case Memory::maybe_operand: return store_to_operand(Op::maybe_store);
    case Memory::bit_of_operand:
      store_to_operand(Op::maybe_store);
      return draft.store_somewhere(pointer);
    case Memory::rows: {
      const X86Operand& memory = *instruction.find(Kind::memory);
      store_at(instruction.registers[*memory.memory].whole, 0, writes.size);
      return store_to_operand(Op::maybe_store);
    }
    case Memory::string: return lift_string_store(writes.size, instruction);
    case Memory::at_destination:
      return store_at(instruction.registers.numbered(X86Registers::di), 0, writes.size);
    case Memory::at_register: return store_at(instruction[0].reg(), 0, writes.size);
    case Memory::cache_line:
      return store_at(instruction.registers.numbered(X86Registers::ax), -kCacheLine,
                      2 * kCacheLine);
  }
}

// The opcodes that AVX10.2 added to each of EVEX's maps, but for its two stores.
constexpr std::array<std::string_view, 8> kAvx10Opcodes{
    "",
    "\x2e\x2f",  // NOLINT(modernize-raw-string-literal): opcodes, not text
    "\x50\x51\x52\x67\x74\xd2\xd3\xda",
    "\x08\x26\x42\x52\x53\x56\x66\xc2",
    "",
    "\x18\x1b\x1e\x2e\x2f\x51\x58\x59\x5c\x5d\x5e\x5f\x68\x69\x6a\x6b\x6c\x6d\x6e\x6f\x74",
    "\x2c\x42\x4c\x4e\x98\x9a\x9c\x9e\xa8\xaa\xac\xae\xb8\xba\xbc\xbe"};

}  // namespace

// EVEX is 62 and three bytes of fields, then the opcode and ModRM.
bool lift_avx10(const Arch& arch, const X86Registers& registers, Bytes code, Draft& draft) {
  const bool is_64_bit = arch.word_size == 8;
  if (code.size() < 6 || code[0] != 0x62 || (!is_64_bit && code[1] < 0xc0)) return false;
  const unsigned map = code[1] & 7;
  const uint8_t opcode = code[4];
  if (!kAvx10Opcodes[map].contains(static_cast<char>(opcode))) return false;
  std::array<uint8_t, 32> padded{};
  std::ranges::copy(code, padded.begin());
  draft.size = measure_x86(padded.data(), is_64_bit).size;
  draft.sets_flags = true;

  // Only the conversions of a scalar write a general register. Its high bits are inverted.
  const bool is_scalar = (code[2] & 2) != 0;
  const bool is_below_r16 = !is_64_bit || (code[1] & 0x10) != 0;
  if (map == 5 && (opcode == 0x6c || opcode == 0x6d) && is_scalar && is_below_r16)
    draft.overwrite(registers.numbered((code[5] >> 3 & 7) + ((code[1] & 0x80) == 0 ? 8 : 0)));
  return draft.size <= code.size();
}

X86Writes x86_writes_of(const LlvmMc& llvm, const LlvmMc::Decoded& decoded,
                        std::string_view mnemonic, bool has_memory_operand) {
  X86Writes writes = memory_written_by(llvm, decoded, mnemonic, has_memory_operand);
  writes.moves_from_vector = contains_any(
      decoded.name,
      {"MOVPDI2DI", "MOVPQIto64", "MMX_MOVD64", "PEXTRD", "PEXTRQ", "EXTRACTPS", "KMOVD", "KMOVQ"});
  writes.leaves_the_program =
      starts_with_any(decoded.name, {"ENCLS", "ENCLU", "ENCLV", "VMCALL", "VMMCALL", "VMRUN",
                                     "VMLAUNCH", "VMRESUME", "TDCALL", "SEAM", "SKINIT"});
  writes.is_exotic = is_exotic(decoded.name, mnemonic);
  return writes;
}

void lift_unmodelled_x86(const LlvmMc& llvm, const X86Writes& writes, X86Instruction& instruction) {
  Draft& draft = instruction.draft;
  llvm.clobber(instruction.decoded, draft);
  lift_stores(writes, instruction);
  draft.is_exotic |= writes.is_exotic;
  draft.sets_flags |= writes.is_exotic;  // LLVM describes these with less care

  // Only a string instruction has a memory operand in fewer parts than five.
  const auto operands = instruction.decoded.description->operands();
  const bool is_string = !operands.empty() &&
                         operands[0].OperandType == llvm::MCOI::OPERAND_MEMORY &&
                         instruction.find(Kind::memory) == nullptr;
  if (instruction.prefixes.repeats && (is_string || writes.memory == Memory::at_destination))
    draft.overwrite(instruction.registers.numbered(X86Registers::cx));

  if (writes.moves_from_vector && instruction[0].part.size == instruction.word)
    draft.lose_instead(draft.overwrites);
  if (writes.leaves_the_program) {
    draft.sets_flags = true;
    for (unsigned number = 0; number < 16; ++number) {
      if (number != X86Registers::sp) draft.lose(instruction.registers.numbered(number));
    }
  }
}

}  // namespace unspool
