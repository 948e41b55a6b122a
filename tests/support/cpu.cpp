#include "tests/support/cpu.h"

namespace unspool::test {
namespace {

constexpr uint64_t kChunk = 1 << 20;
constexpr uint64_t kImports = 0x7200'0000;

struct Model {
  uc_arch arch;
  int mode;
  int cpu;
  int pc;
  std::function<int(unsigned dwarf)> number;
  std::vector<std::string_view> arguments;
  std::string_view result;
};

Model model_of(const Arch& arch) {
  static constexpr std::array kX64{UC_X86_REG_RAX, UC_X86_REG_RDX, UC_X86_REG_RCX, UC_X86_REG_RBX,
                                   UC_X86_REG_RSI, UC_X86_REG_RDI, UC_X86_REG_RBP, UC_X86_REG_RSP};
  static constexpr std::array kX32{UC_X86_REG_EAX, UC_X86_REG_ECX, UC_X86_REG_EDX, UC_X86_REG_EBX,
                                   UC_X86_REG_ESP, UC_X86_REG_EBP, UC_X86_REG_ESI, UC_X86_REG_EDI};
  static constexpr std::array kArm64{UC_ARM64_REG_X29, UC_ARM64_REG_X30, UC_ARM64_REG_SP};
  const std::map<std::string_view, Model> models{
      {"x86_64",
       {UC_ARCH_X86,
        UC_MODE_64,
        UC_CPU_X86_HASWELL,
        UC_X86_REG_RIP,
        [](unsigned n) -> int { return n < 8 ? kX64[n] : UC_X86_REG_R8 + static_cast<int>(n - 8); },
        {"rdi", "rsi", "rdx", "rcx"},
        "rax"}},
      {"i386",
       {UC_ARCH_X86,
        UC_MODE_32,
        UC_CPU_X86_HASWELL,
        UC_X86_REG_EIP,
        [](unsigned n) -> int { return kX32.at(n); },
        {},
        "eax"}},
      {"aarch64",
       {UC_ARCH_ARM64,
        UC_MODE_ARM,
        UC_CPU_ARM64_A72,
        UC_ARM64_REG_PC,
        [](unsigned n) -> int {
          return n < 29 ? UC_ARM64_REG_X0 + static_cast<int>(n) : kArm64.at(n - 29);
        },
        {"x0", "x1", "x2"},
        "x0"}},
      {"arm",
       {UC_ARCH_ARM,
        UC_MODE_ARM,
        UC_CPU_ARM_CORTEX_A15,
        UC_ARM_REG_PC,
        [](unsigned n) -> int {
          return n < 13 ? UC_ARM_REG_R0 + static_cast<int>(n)
                        : (n == 13 ? UC_ARM_REG_SP : UC_ARM_REG_LR);
        },
        {"r0", "r1", "r2"},
        "r0"}},
      {"riscv64",
       {UC_ARCH_RISCV,
        UC_MODE_RISCV64,
        UC_CPU_RISCV64_ANY,
        UC_RISCV_REG_PC,
        [](unsigned n) -> int { return UC_RISCV_REG_X0 + static_cast<int>(n); },
        {"a0", "a1", "a2"},
        "a0"}}};
  return models.at(arch.name);
}

}  // namespace

Cpu::Cpu(const ElfFile& elf) : arch_(elf.arch()) {
  const Model model = model_of(arch_);
  if (uc_open(model.arch, static_cast<uc_mode>(model.mode), &engine_) != UC_ERR_OK)
    fail("Unicorn lacks {}", arch_.name);
  uc_ctl_set_cpu_model(engine_, model.cpu);
  for (const Register reg : arch_.general())
    numbers_[reg] = model.number(arch_.registers[reg].dwarf);
  numbers_[kPc] = model.pc;
  for (const std::string_view name : model.arguments)
    argument_registers_.push_back(arch_.find_register(name).value());
  result_register_ = arch_.find_register(model.result).value();
  if (arch_.has_thumb) {
    const uint32_t enable_vfp = 1U << 30;
    uc_reg_write(engine_, UC_ARM_REG_FPEXC, &enable_vfp);
  }

  for (const Segment& segment : elf.loaded_segments()) write(segment.range.begin, segment.bytes);
  for (const Relocation& relocation : elf.relocations()) {
    const std::array value{relocation.target != 0 ? relocation.target : kImports};
    write(relocation.place, bytes_of(value).first(arch_.word_size));
  }
  const uc_cb_hookcode_t on_code = [](uc_engine*, uint64_t pc, uint32_t size, void* self) {
    if (const auto& hook = static_cast<Cpu*>(self)->before_instruction) hook(pc, size);
  };
  const uc_cb_eventmem_t on_unmapped = [](uc_engine*, uc_mem_type, uint64_t address, int size,
                                          int64_t, void* self) {
    static_cast<Cpu*>(self)->map_around(address);
    static_cast<Cpu*>(self)->map_around(address + size - 1);
    return true;
  };
  const uc_cb_hookmem_t on_store = [](uc_engine*, uc_mem_type, uint64_t address, int size, int64_t,
                                      void* self) {
    static_cast<Cpu*>(self)->stores.push_back({address, address + size});
  };
  uc_hook hook = 0;
  uc_hook_add(engine_, &hook, UC_HOOK_CODE, reinterpret_cast<void*>(on_code), this, 1, 0);
  uc_hook_add(engine_, &hook, UC_HOOK_MEM_UNMAPPED, reinterpret_cast<void*>(on_unmapped), this, 1,
              0);
  uc_hook_add(engine_, &hook, UC_HOOK_MEM_WRITE, reinterpret_cast<void*>(on_store), this, 1, 0);
}

Cpu::~Cpu() { uc_close(engine_); }

// It fails harmlessly where there is memory already, and Unicorn slows down with many regions.
void Cpu::map_around(uint64_t address) {
  constexpr size_t kMaxChunks = 300;
  if (chunk_count_ < kMaxChunks &&
      uc_mem_map(engine_, address & ~(kChunk - 1), kChunk, UC_PROT_ALL) == UC_ERR_OK)
    ++chunk_count_;
}

uint64_t Cpu::get(Register reg) const {
  uint64_t value = 0;
  uc_reg_read(engine_, numbers_.at(reg), &value);
  return value;
}

void Cpu::set(Register reg, uint64_t value) { uc_reg_write(engine_, numbers_.at(reg), &value); }

bool Cpu::read(uint64_t address, void* buffer, size_t size) const {
  return uc_mem_read(engine_, address, buffer, size) == UC_ERR_OK;
}

uint64_t Cpu::read_number(uint64_t address, unsigned size) const {
  uint64_t value = 0;
  read(address, &value, std::min<size_t>(size, sizeof value));
  return value;
}

void Cpu::write(uint64_t address, Bytes bytes) {
  for (uint64_t at = address; at < address + bytes.size() + kChunk; at += kChunk) {
    if (uint8_t byte = 0; !read(at, &byte, 1)) map_around(at);
  }
  uc_mem_write(engine_, address, bytes.data(), bytes.size());
}

bool Cpu::step(uint64_t start) {
  stores.clear();
  return uc_emu_start(engine_, start, kReturnAddress, 0, 1) == UC_ERR_OK;
}

uint64_t Cpu::call(uint64_t function, const std::vector<uint64_t>& arguments) {
  uint64_t sp = kStackTop - 64;
  const auto put = [&](uint64_t address, uint64_t value) {
    write(address, bytes_of(std::array{value}).first(arch_.word_size));
  };
  for (const Register reg : arch_.callee_saved & arch_.general()) set(reg, 0x5a5a0000 + reg);
  for (size_t i = 0; i < arguments.size(); ++i) {
    argument_registers_.empty() ? put(sp + i * arch_.word_size, arguments[i])
                                : set(argument_registers_.at(i), arguments[i]);
  }
  arch_.link_register ? set(*arch_.link_register, kReturnAddress)
                      : put(sp -= arch_.word_size, kReturnAddress);
  set(kSp, sp);
  const uc_err error = uc_emu_start(engine_, function, kReturnAddress, 0, 1'000'000);
  if (get(kPc) != kReturnAddress)
    fail("the call stopped at {:#x}: {}", get(kPc), uc_strerror(error));
  return get(result_register_);
}

}  // namespace unspool::test
