#include "emulator/decode/llvm_mc.h"

#include <llvm/Config/llvm-config.h>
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

#if LLVM_VERSION_MAJOR >= 22
using TripleArgument = llvm::Triple;
#else
using TripleArgument = std::string;
#endif

// An extension that cannot simply be added to the descriptor's.
struct Variant {
  std::string_view extension;
  std::string_view triple;  // if it has its own, the descriptor's features do not apply
  std::string_view features;
};

constexpr std::array kVariants{
    Variant{kCortexM, "thumbv8.1m.main-none-eabi", "+mve.fp,+fp64,+pacbti,+8msecext"},
    Variant{kArmV7, "armv7a-linux-gnueabihf", "+mp,+trustzone,+virtualization"},
    Variant{"zcmp", "", ",-c,-zcd,+zca"},
    Variant{"zcmt", "", ",-c,-zcd,+zca"},
};

const llvm::Target& find_target(const TripleArgument& triple) {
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

std::string trimmed_line(std::string text) {
  std::ranges::replace(text, '\t', ' ');
  return std::string(trimmed(text));
}

// Calls `visit` with LLVM's number for each register that it lists as written.
template <class Visit>
void for_each_written(const LlvmMc::Decoded& decoded, Visit visit) {
  const llvm::MCInstrDesc& description = *decoded.description;
  for (unsigned i = 0; i < decoded.inst.getNumOperands(); ++i) {
    const bool written =
        i >= description.getNumOperands()
            ? description.variadicOpsAreDefs()
            : i < description.getNumDefs() || description.operands()[i].isOptionalDef();
    if (written && decoded.inst.getOperand(i).isReg()) visit(decoded.inst.getOperand(i).getReg());
  }
  for (const unsigned number : description.implicit_defs()) visit(number);
}

}  // namespace

struct LlvmMc::Parts {
  Parts(const TripleArgument& triple, const std::string& features, Extensions extensions)
      : target(find_target(triple)),
        registers(target.createMCRegInfo(triple)),
        syntax(target.createMCAsmInfo(*registers, triple, {})),
        subtarget(target.createMCSubtargetInfo(triple, "", features)),
        instructions(target.createMCInstrInfo()),
        context(llvm::Triple(triple), syntax.get(), registers.get(), subtarget.get()),
        printer(make_printer(0)) {
    // A file may name extensions that this LLVM has never heard of.
    for (const llvm::SubtargetFeatureKV& feature : subtarget->getAllProcessorFeatures()) {
      llvm::StringRef name = feature.Key;
      name.consume_front("experimental-");
      if (std::ranges::count(extensions, name.str()) > 0)
        subtarget->ApplyFeatureFlag(std::string("+") + feature.Key);
    }
    disassembler.reset(target.createMCDisassembler(*subtarget, context));
    printer->setPrintBranchImmAsAddress(true);
  }

  std::unique_ptr<llvm::MCInstPrinter> make_printer(unsigned dialect) const {
    return std::unique_ptr<llvm::MCInstPrinter>(target.createMCInstPrinter(
        subtarget->getTargetTriple(), dialect, *syntax, *instructions, *registers));
  }

  std::string print(llvm::MCInstPrinter& with, const llvm::MCInst& inst, Address address) const {
    std::string text;
    llvm::raw_string_ostream stream(text);
    with.printInst(&inst, address, "", *subtarget, stream);
    return trimmed_line(text);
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

LlvmMc::LlvmMc(const Arch& arch, Extensions extensions, bool thumb) : arch_(arch) {
  std::string triple(arch.llvm_triple);
  std::string features(arch.llvm_features);
  for (const Variant& variant : kVariants) {
    if (std::ranges::count(extensions, variant.extension) == 0) continue;
    if (!variant.triple.empty()) {
      triple = variant.triple;
      features.clear();
    }
    features += variant.features;
  }
  if (thumb) features += ",+thumb-mode";
  parts_ = std::make_unique<Parts>(TripleArgument(triple), features, extensions);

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
  std::optional<Decoded> decoded(std::in_place);
  uint64_t size = 0;
  const auto status = parts_->disassembler->getInstruction(
      decoded->inst, size, {code.data(), code.size()}, 0, llvm::nulls());
  if (status == llvm::MCDisassembler::Fail) {
    decoded.reset();
    return decoded;
  }
  decoded->size = size;
  decoded->description = &parts_->instructions->get(decoded->inst.getOpcode());
  decoded->name = parts_->instructions->getName(decoded->inst.getOpcode());
  decoded->is_unpredictable = status == llvm::MCDisassembler::SoftFail;
  return decoded;
}

std::string LlvmMc::print(const Decoded& decoded, Address address) const {
  // On x86, LLVM counts a branch from the next instruction, and wants to be told where that is.
  if (parts_->subtarget->getTargetTriple().isX86()) address += decoded.size;
  return parts_->print(*parts_->printer, decoded.inst, address);
}

std::string LlvmMc::print_in_intel_syntax(const Decoded& decoded) const {
  return parts_->print(*parts_->make_printer(1), decoded.inst, 0);
}

unsigned LlvmMc::opcode_count() const { return parts_->instructions->getNumOpcodes(); }

const llvm::MCRegisterInfo& LlvmMc::registers() const { return *parts_->registers; }

Register LlvmMc::register_in(const llvm::MCOperand& operand) const {
  return operand.isReg() && !overlaps_[operand.getReg()].empty() ? *overlaps_[operand.getReg()]
                                                                 : kNoRegister;
}

void LlvmMc::clobber(const Decoded& decoded, Draft& draft) const {
  for_each_written(decoded, [&](unsigned number) {
    draft.overwrites |= overlaps_[number];
    draft.sets_flags |= number != 0 && number == flags_register_;
  });
}

bool LlvmMc::writes(const Decoded& decoded, std::string_view register_name) const {
  bool found = false;
  for_each_written(decoded,
                   [&](unsigned number) { found |= registers().getName(number) == register_name; });
  return found;
}

void LlvmMc::store_near_operands(const Decoded& decoded, uint16_t farthest_offset,
                                 Draft& draft) const {
  constexpr uint16_t kWidestStore = 64;
  for (const llvm::MCOperand& operand : decoded.inst) {
    const Register reg = register_in(operand);
    if (reg < arch_.general_count)
      draft.maybe_store(reg, -farthest_offset, 2 * farthest_offset + kWidestStore);
  }
  draft.store_somewhere(temporary(arch_, 0));
}

std::string Disassembler::text_of(Bytes code, const Located& located) {
  auto& llvm_mc = by_mode_[std::to_underlying(located.mode)];
  if (!llvm_mc)
    llvm_mc = std::make_unique<LlvmMc>(arch_, extensions_, located.mode == Mode::alternate);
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
