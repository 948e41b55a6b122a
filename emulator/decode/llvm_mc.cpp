#include "emulator/decode/llvm_mc.h"

#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInstPrinter.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>

#include "base/text.h"

namespace unspool {
namespace {

const llvm::Target& find_target(const std::string& triple) {
  static std::once_flag registered;
  std::call_once(registered, [] {
#define UNSPOOL_REGISTER(name)        \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##Disassembler();
    UNSPOOL_REGISTER(X86)
    UNSPOOL_REGISTER(AArch64)
    UNSPOOL_REGISTER(ARM)
    UNSPOOL_REGISTER(RISCV)
#undef UNSPOOL_REGISTER
  });
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) fail("{}", error);
  return *target;
}

}  // namespace

struct LlvmMc::Parts {
  Parts(const std::string& triple, const std::string& features)
      : target(find_target(triple)),
        registers(target.createMCRegInfo(triple)),
        syntax(target.createMCAsmInfo(*registers, triple, {})),
        subtarget(target.createMCSubtargetInfo(triple, "", features)),
        instructions(target.createMCInstrInfo()),
        context(llvm::Triple(triple), syntax.get(), registers.get(), subtarget.get()),
        disassembler(target.createMCDisassembler(*subtarget, context)),
        printer(target.createMCInstPrinter(llvm::Triple(triple), 0, *syntax, *instructions,
                                           *registers)) {
    printer->setPrintBranchImmAsAddress(true);
  }

  const llvm::Target& target;
  std::unique_ptr<llvm::MCRegisterInfo> registers;
  std::unique_ptr<llvm::MCAsmInfo> syntax;
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget;
  std::unique_ptr<llvm::MCInstrInfo> instructions;
  llvm::MCContext context;
  std::unique_ptr<llvm::MCDisassembler> disassembler;
  std::unique_ptr<llvm::MCInstPrinter> printer;
};

LlvmMc::LlvmMc(const Arch& arch, bool thumb)
    : parts_(std::make_unique<Parts>(
          std::string(arch.llvm_triple),
          std::string(arch.llvm_features) + (thumb ? ",+thumb-mode" : ""))) {
  const llvm::MCRegisterInfo& info = *parts_->registers;
  overlaps_.resize(info.getNumRegs());
  for (const Register reg : arch.all()) {
    const auto number = info.getLLVMRegNum(arch.registers[reg].dwarf, /*isEH=*/false);
    if (!number) fail("LLVM does not know {}", arch.name_of(reg));
    for (llvm::MCRegAliasIterator alias(*number, &info, true); alias.isValid(); ++alias) {
      overlaps_[*alias].insert(reg);
    }
  }
  for (unsigned number = 1; number < info.getNumRegs(); ++number) {
    const std::string_view name = info.getName(number);
    if (name == "EFLAGS" || name == "NZCV" || name == "CPSR") flags_register_ = number;
  }
}

LlvmMc::~LlvmMc() = default;

std::optional<LlvmMc::Decoded> LlvmMc::decode(Bytes code) const {
  llvm::MCInst inst;
  uint64_t size = 0;
  const auto status = parts_->disassembler->getInstruction(inst, size, {code.data(), code.size()},
                                                           0, llvm::nulls());
  if (status == llvm::MCDisassembler::Fail) return std::nullopt;
  return Decoded{inst, static_cast<uint8_t>(size), &parts_->instructions->get(inst.getOpcode()),
                 parts_->instructions->getName(inst.getOpcode())};
}

std::string LlvmMc::print(const Decoded& decoded, Address address) const {
  // On x86, LLVM counts a branch from the next instruction, and wants to be told where that is.
  if (llvm::Triple(parts_->subtarget->getTargetTriple()).isX86()) address += decoded.size;
  std::string text;
  llvm::raw_string_ostream stream(text);
  parts_->printer->printInst(&decoded.inst, address, "", *parts_->subtarget, stream);
  std::ranges::replace(text, '\t', ' ');
  return std::string(trimmed(text));
}

Register LlvmMc::register_in(const llvm::MCOperand& operand) const {
  return operand.isReg() && !overlaps_[operand.getReg()].empty() ? *overlaps_[operand.getReg()]
                                                                 : kNoRegister;
}

void LlvmMc::clobber(const Decoded& decoded, Draft& draft) const {
  const llvm::MCInstrDesc& description = *decoded.description;
  const auto write = [&](unsigned number) {
    draft.overwrites |= overlaps_[number];
    draft.sets_flags |= number != 0 && number == flags_register_;
  };
  for (unsigned i = 0; i < decoded.inst.getNumOperands(); ++i) {
    const bool written =
        i >= description.getNumOperands()
            ? description.variadicOpsAreDefs()
            : i < description.getNumDefs() || description.operands()[i].isOptionalDef();
    if (written && decoded.inst.getOperand(i).isReg()) write(decoded.inst.getOperand(i).getReg());
  }
  for (const unsigned number : description.implicit_defs()) write(number);
}

std::string Disassembler::text_of(Bytes code, const Located& located) {
  auto& llvm_mc = by_mode_[std::to_underlying(located.mode)];
  if (!llvm_mc) llvm_mc = std::make_unique<LlvmMc>(arch_, located.mode == Mode::alternate);
  // LLVM remembers an IT block whose instructions were not all shown, until it has seen four more.
  if (located.mode == Mode::alternate && !located.is_conditional() &&
      std::exchange(in_it_block_, false)) {
    for (int i = 0; i < 4; ++i) llvm_mc->decode(bytes_of(arch_.padding[0]));
  }
  in_it_block_ |= located->it_block != 0;
  code = code.first(std::min<size_t>(located->size, code.size()));
  std::string text;
  // LLVM takes some x86 prefixes for instructions of their own.
  for (Address address = located.address; !code.empty();) {
    const auto decoded = llvm_mc->decode(code);
    if (!decoded || decoded->size == 0) return text + "(bytes " + to_hex(code) + ")";
    text += llvm_mc->print(*decoded, address) + ' ';
    code = code.subspan(decoded->size);
    address += decoded->size;
  }
  return std::string(trimmed(text));
}

}  // namespace unspool
