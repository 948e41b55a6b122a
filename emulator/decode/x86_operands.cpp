#include "emulator/decode/x86_operands.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/MC/MCRegisterInfo.h>

namespace unspool {
namespace {

using Op = Effect::Op;

// The parts of one of LLVM's memory operands.
enum MemoryPart : uint8_t { kBase, kScale, kIndex, kDisplacement, kSegment, kMemoryParts };

bool starts_memory_operand(const LlvmMc::Decoded& decoded, size_t index) {
  if (index + kMemoryParts > decoded.inst.getNumOperands()) return false;
  if (decoded.name.starts_with("LEA")) return index == 1;
  return decoded.description->operands()[index].OperandType == llvm::MCOI::OPERAND_MEMORY;
}

}  // namespace

X86Registers::X86Registers(const Arch& arch, const LlvmMc& llvm)
    : parts_(llvm.registers().getNumRegs()) {
  const llvm::MCRegisterInfo& info = llvm.registers();
  for (const llvm::MCRegisterClass& group : info.regclasses()) {
    const uint8_t size = llvm::StringSwitch<uint8_t>(info.getRegClassName(&group))
                             .Case("GR64", 8)
                             .Case("GR32", 4)
                             .Case("GR16", 2)
                             .Case("GR8", 1)
                             .Default(0);
    if (size == 0) continue;
    for (const unsigned number : group) {
      parts_[number] = {llvm.register_in(llvm::MCOperand::createReg(number)), size};
    }
  }
  numbered_.fill(kNoRegister);
  for (unsigned number = 1; number < parts_.size(); ++number) {
    const std::string_view name = info.getName(number);
    Part& part = parts_[number];
    part.is_high_byte = part.size == 1 && name.ends_with('H');
    part.is_pc = name == "RIP" || name == "EIP";
    part.is_based_segment = name == "FS" || name == "GS";
    part.is_zero = name == "RIZ" || name == "EIZ";
    if (part.whole != kNoRegister && part.size == arch.word_size)
      numbered_.at(info.getEncodingValue(number)) = part.whole;
  }
  parts_[0].is_zero = true;
}

X86Instruction::X86Instruction(const Arch& arch, const X86Registers& register_parts,
                               const LlvmMc::Decoded& instruction, X86Prefixes prefix_bytes,
                               Draft& into)
    : word(arch.word_size),
      registers(register_parts),
      decoded(instruction),
      prefixes(prefix_bytes),
      draft(into),
      value(temporary(arch, 0)),
      pointer(temporary(arch, 1)) {
  size_t index = 0;
  for (X86Operand& operand : operands_) {
    if (index >= decoded.inst.getNumOperands()) break;
    const llvm::MCOperand& given = decoded.inst.getOperand(index);
    if (starts_memory_operand(decoded, index)) {
      operand = {.kind = Kind::memory, .memory = &given};
    } else if (given.isReg()) {
      operand = {registers[given].size != 0 ? Kind::general : Kind::other_register,
                 registers[given]};
    } else {
      operand = {.kind = Kind::immediate, .immediate = given.getImm()};
    }
    index += operand.is(Kind::memory) ? kMemoryParts : 1;
  }
}

const X86Operand* X86Instruction::find(Kind kind) const {
  const auto* found = std::ranges::find(operands_, kind, &X86Operand::kind);
  return found == operands_.end() ? nullptr : found;
}

X86Operand X86Instruction::accumulator(uint8_t size) const {
  return {Kind::general, {registers.numbered(X86Registers::ax), size}};
}

void X86Instruction::access(Effect effect, const X86Operand& memory) {
  const X86Registers::Part& base = registers[memory.memory[kBase]];
  const X86Registers::Part& index = registers[memory.memory[kIndex]];
  const int64_t offset = sign_extend(memory.memory[kDisplacement].getImm(), word * 8);
  const auto is_followed = [](const X86Registers::Part& part) {
    return part.is_zero || part.whole != kNoRegister;
  };
  const bool is_lea = effect.op == Op::add;  // which takes no notice of a segment
  effect.a = pointer;
  if (prefixes.short_address || (registers[memory.memory[kSegment]].is_based_segment && !is_lea)) {
    draft.emit({Op::data, pointer});
  } else if (base.is_pc) {
    draft.address(pointer, draft.size + offset);
  } else if (!is_followed(base) || !is_followed(index)) {
    draft.lose(pointer);
  } else if (index.is_zero) {
    effect.a = base.whole;
    effect.constant = offset;
    effect.is_displaced = true;
  } else {
    const auto shift = std::countr_zero<unsigned>(memory.memory[kScale].getImm());
    draft.add_scaled(pointer, base.whole, index.whole, shift, offset);
    draft.displace_last();
  }
  draft.list.push_back(effect);
}

Register X86Instruction::read(const X86Operand& operand, uint16_t size) {
  if (operand.is(Kind::memory)) {
    access({Op::load, value, kNoRegister, kNoRegister, size}, operand);
  } else if (operand.is(Kind::immediate)) {
    draft.set(value, sign_extend(operand.immediate, size * 8));
  } else if (operand.part.is_high_byte || operand.is(Kind::other_register)) {
    draft.emit({Op::data, value});
  } else if (operand.reg() == kNoRegister) {
    draft.lose(value);
  } else {
    return operand.reg();
  }
  return value;
}

void X86Instruction::write(const X86Operand& operand, Register from, uint16_t size) {
  if (operand.is(Kind::memory)) {
    access({Op::store, kNoRegister, kNoRegister, from, size}, operand);
  } else if (operand.part.size == word) {
    draft.add(operand.reg(), from);
  } else if (operand.part.size == 4) {
    draft.extend(operand.reg(), from, 4, false);
  } else {
    draft.overwrite(operand.reg());
  }
}

void X86Instruction::narrow(const X86Operand& operand) {
  if (operand.part.size < word) write(operand, operand.reg(), operand.part.size);
}

}  // namespace unspool
