// Runs real code under Unicorn with a shadow call stack, and unwinds it at every instruction.
#include <set>

#include "compiler/compile.h"
#include "tests/support/cpu.h"

namespace unspool::test {
namespace {

class ShadowStack {
 public:
  ShadowStack(Cpu& cpu, const Sidecar& sidecar)
      : cpu_(cpu), sidecar_(sidecar), arch_(sidecar.arch()) {
    cpu.before_instruction = [this](uint64_t pc, unsigned size) { observe(pc, size); };
  }
  ~ShadowStack() { cpu_.before_instruction = nullptr; }

  void call(uint64_t function, const std::vector<uint64_t>& arguments) {
    frames_.clear();
    next_pc_ = Cpu::kReturnAddress;
    cpu_.call(function, arguments);
  }

  size_t instructions = 0;
  std::set<std::string> mistakes;

 private:
  uwt_registers registers(uint64_t pc) const {
    uwt_registers regs{
        pc, arch_.code_address_mask, static_cast<uint32_t>(arch_.general().bits()), 0, {}, 0};
    for (const Register reg : arch_.general()) regs.values[reg] = cpu_.get(reg);
    return regs;
  }

  // Calls and returns are told from what happens to the PC and the stack, not from any decoding.
  void observe(uint64_t pc, unsigned size) {
    const uwt_registers now = registers(pc);
    const uint64_t link = arch_.link_register ? now.values[*arch_.link_register]
                                              : cpu_.read_number(now.values[kSp], arch_.word_size);
    const bool link_is_new =
        frames_.empty() || arch_.link_register || now.values[kSp] < previous_sp_;
    if (!frames_.empty() && pc == frames_.back().pc &&
        now.values[kSp] >= frames_.back().values[kSp]) {
      frames_.pop_back();
    } else if (pc != next_pc_ && (link & arch_.code_address_mask) == next_pc_ && link_is_new) {
      frames_.push_back(now);
      frames_.back().pc = next_pc_;
      if (!arch_.link_register) frames_.back().values[kSp] += arch_.word_size;
    }
    next_pc_ = pc + size;
    previous_sp_ = now.values[kSp];

    ++instructions;
    unwind(now);
  }

  void unwind(uwt_registers regs) {
    const uint64_t pc = regs.pc;
    uwt_memory memory{[](void* cpu, uint64_t address, void* buffer, size_t size) {
                        return static_cast<Cpu*>(cpu)->read(address, buffer, size);
                      },
                      &cpu_};
    for (const uwt_registers& expected : frames_ | std::views::reverse) {
      // A caller that realigns its stack may call a PC thunk with its CFA in a scratch register.
      const Location cfa = sidecar_.row_of(sidecar_.lookup(regs.pc - regs.after_call)).cfa;
      if (regs.after_call != 0 && cfa.has_base() && cfa.base != kSp &&
          !sidecar_.tracked().contains(cfa.base) && !arch_.link_register)
        return;
      const uwt_status status =
          uwt_step(&sidecar_.table(), uwt_lookup(&sidecar_.table(), regs.pc - regs.after_call),
                   &regs, &memory);
      if (status != UWT_OK || regs.pc != expected.pc || regs.values[kSp] != expected.values[kSp]) {
        mistakes.insert(fmt::format("{:#x}: status {}, or a wrong PC or SP", pc, +status));
        return;
      }
      for (const Register reg : sidecar_.tracked() & RegisterSet(regs.valid)) {
        const bool is_thunk_result = regs.values[reg] == expected.pc;
        if (regs.values[reg] != expected.values[reg] && !is_thunk_result)
          mistakes.insert(fmt::format("{:#x}: {}", pc, arch_.name_of(reg)));
      }
    }
  }

  Cpu& cpu_;
  const Sidecar& sidecar_;
  const Arch& arch_;
  std::vector<uwt_registers> frames_;
  uint64_t next_pc_ = 0;
  uint64_t previous_sp_ = 0;
};

uint64_t pointer_to(const Binary& binary, std::string_view name) {
  const Symbol symbol = binary.find_symbols(name).at(0);
  return Arch::pointer_to(symbol.start());
}

Sidecar repaired(const Binary& binary) {
  return compile(binary, {.all_registers = true, .repair = true}).sidecar;
}

class GroundTruth : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, GroundTruth, each_target(), target_name);

TEST_P(GroundTruth, CompiledCodeUnwindsAtEveryInstructionWithOrWithoutItsOwnTables) {
  std::vector<std::string> compilers{GetParam().gnu + "gcc -O2", GetParam().gnu + "gcc -O0",
                                     GetParam().gnu + "gcc -Os -fstack-clash-protection",
                                     "clang -O2 -fuse-ld=lld --target=" + GetParam().triple};
  if (GetParam().arch().has_thumb) compilers.push_back(GetParam().gnu + "gcc -O2 -marm");
  for (const std::string& compiler : compilers) {
    for (const char* tables : {"-g -fasynchronous-unwind-tables",
                               "-s -fno-asynchronous-unwind-tables -fno-unwind-tables"}) {
      SCOPED_TRACE(compiler + " " + tables);
      must_run(fmt::format(
          "{} {} -fPIC -fno-stack-protector -shared -nostdlib -Wl,-Bsymbolic {} -o frames.so",
          compiler, tables, source_path("corpus/programs/frames.c")));
      const Binary binary(map_file(scratch("frames.so")));
      const Sidecar sidecar = repaired(binary);
      Cpu cpu(binary.elf());
      ShadowStack shadow(cpu, sidecar);
      shadow.call(pointer_to(binary, "run"), {});
      EXPECT_GT(shadow.instructions, 400);
      EXPECT_THAT(shadow.mistakes, testing::IsEmpty());
    }
  }
}

constexpr uint64_t kSource = 0x5000'0000;
constexpr uint64_t kDestination = 0x5008'0000;

// Every version that the library's ifunc could choose.
std::vector<uint64_t> versions_of(Cpu& cpu, const Binary& libc, const std::string& name) {
  cpu.write(kSource, bytes_of(name + '\0'));
  const uint64_t count =
      cpu.call(pointer_to(libc, "__libc_ifunc_impl_list"), {kSource, kDestination, 16});
  std::vector<uint64_t> versions;
  for (uint64_t i = 0; i < count; ++i)
    versions.push_back(cpu.read_number(kDestination + i * 12 + 4, 4));
  return versions;
}

TEST(GroundTruthOfAssembly, RepairMendsEveryMemcpyAndStrchrOfI386) {
  const Binary libc(map_file(target("i386").libraries + "libc.so.6"));
  for (const bool repair : {false, true}) {
    const Sidecar sidecar = compile(libc, {.all_registers = true, .repair = repair}).sidecar;
    Cpu cpu(libc.elf());
    const std::vector<uint64_t> copies = versions_of(cpu, libc, "memcpy");
    const std::vector<uint64_t> searches = versions_of(cpu, libc, "strchr");
    ASSERT_GE(std::min(copies.size(), searches.size()), 3);
    cpu.write(kSource, bytes_of(std::string(300, 'a') + 'b' + '\0'));
    ShadowStack shadow(cpu, sidecar);
    for (uint64_t size = 0; size < 5000; size += size < 100 ? 1 : size / 3) {
      for (const uint64_t copy : copies)
        shadow.call(copy, {kDestination + size % 5, kSource + size * 7 % 16, size});
      for (const uint64_t search : searches)
        shadow.call(search, {kSource + size % 301, size % 2 == 0 ? uint64_t{'b'} : 'z'});
    }
    EXPECT_EQ(shadow.mistakes.empty(), repair) << testing::PrintToString(shadow.mistakes);
  }
}

TEST(GroundTruthOfAssembly, RepairDescribesGmpsMultiplyLoop) {
  const Binary gmp(map_file(target("x86_64").libraries + "libgmp.so.10"));
  const Sidecar sidecar = repaired(gmp);
  Cpu cpu(gmp.elf());
  ShadowStack shadow(cpu, sidecar);
  for (uint64_t limbs = 1; limbs < 12; ++limbs)
    shadow.call(pointer_to(gmp, "__gmpn_addmul_1"), {kDestination, kSource, limbs, 12345});
  EXPECT_GT(shadow.instructions, 400);
  EXPECT_THAT(shadow.mistakes, testing::IsEmpty());
}

}  // namespace
}  // namespace unspool::test
