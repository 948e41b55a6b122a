#include "oracle/machine.h"

#include <algorithm>
#include <cstring>

namespace unspool::oracle {
namespace {

using Code = std::span<const uint8_t>;

struct Encoding {
  uint32_t mask;
  uint32_t bits;
  Flow flow;
};

// The first that matches decides.
Flow match(uint32_t word, std::initializer_list<Encoding> encodings) {
  for (const Encoding& encoding : encodings) {
    if ((word & encoding.mask) == encoding.bits) return encoding.flow;
  }
  return Flow::other;
}

uint32_t word_of(Code code) {
  uint32_t word = 0;
  std::memcpy(&word, code.data(), std::min(code.size(), sizeof word));
  return word;
}

// On i386 a REX byte is a whole instruction, so it never has more after it.
Flow x86_flow(Code code, bool /*thumb*/) {
  constexpr std::string_view kPrefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3";
  const auto is_prefix = [&](uint8_t byte) {
    return kPrefixes.contains(static_cast<char>(byte)) || (byte & 0xf0) == 0x40;
  };
  while (code.size() > 1 && is_prefix(code[0])) code = code.subspan(1);
  return match(word_of(code), {{0x00ff, 0x00e8, Flow::call},             // call rel32
                               {0x38ff, 0x10ff, Flow::call},             // call r/m
                               {0x00fe, 0x00c2, Flow::ret},              // ret, ret imm16
                               {0x38ff, 0x20ff, Flow::indirect_jump}});  // jmp r/m
}

// Each has forms that authenticate the pointer.
Flow aarch64_flow(Code code, bool /*thumb*/) {
  return match(word_of(code), {{0xfc000000, 0x94000000, Flow::call},             // bl
                               {0xfeff0000, 0xd63f0000, Flow::call},             // blr
                               {0xffff0000, 0xd65f0000, Flow::ret},              // ret
                               {0xfeff0000, 0xd61f0000, Flow::indirect_jump}});  // br
}

Flow arm_flow(Code code, bool thumb) {
  const uint32_t word = word_of(code);
  if (!thumb) {
    return match(word, {{0xfe000000, 0xfa000000, Flow::call},             // blx label
                        {0xf0000000, 0xf0000000, Flow::other},            // without a condition
                        {0x0f000000, 0x0b000000, Flow::call},             // bl
                        {0x0ffffff0, 0x012fff30, Flow::call},             // blx reg
                        {0x0fffffff, 0x012fff1e, Flow::ret},              // bx lr
                        {0x0fffffff, 0x01a0f00e, Flow::ret},              // mov pc, lr
                        {0x0fffffff, 0x028ef000, Flow::ret},              // add pc, lr, #0
                        {0x0e1f8000, 0x081d8000, Flow::ret},              // ldm sp, {..., pc}
                        {0x0c5ff000, 0x041df000, Flow::ret},              // ldr pc, [sp]
                        {0x0ffffff0, 0x012fff10, Flow::indirect_jump},    // bx reg
                        {0x0e108000, 0x08108000, Flow::indirect_jump},    // ldm reg, {..., pc}
                        {0x0c50f000, 0x0410f000, Flow::indirect_jump},    // ldr pc
                        {0x0de0f000, 0x0080f000, Flow::indirect_jump},    // add pc
                        {0x0de0f000, 0x01a0f000, Flow::indirect_jump}});  // mov pc
  }
  if (code.size() == 2) {
    return match(word, {{0xff87, 0x4780, Flow::call},             // blx reg
                        {0xffff, 0x4770, Flow::ret},              // bx lr
                        {0xffff, 0x46f7, Flow::ret},              // mov pc, lr
                        {0xff00, 0xbd00, Flow::ret},              // pop {..., pc}
                        {0xff87, 0x4700, Flow::indirect_jump},    // bx reg
                        {0xfd87, 0x4487, Flow::indirect_jump}});  // add pc, mov pc
  }
  // The first halfword is the low one.
  return match(word, {{0xc000f800, 0xc000f000, Flow::call},             // bl, blx label
                      {0x8000ffff, 0x8000e8bd, Flow::ret},              // pop {..., pc}
                      {0xf000ff7f, 0xf000f85d, Flow::ret},              // ldr pc, [sp]
                      {0x8000ffd0, 0x8000e890, Flow::indirect_jump},    // ldmia reg, {..., pc}
                      {0x8000ffd0, 0x8000e910, Flow::indirect_jump},    // ldmdb reg, {..., pc}
                      {0xf000ff70, 0xf000f850, Flow::indirect_jump}});  // ldr pc
}

// Assembly may link through any register. A return through one but ra or t0 looks like a jump.
Flow riscv_flow(Code code, bool /*thumb*/) {
  if (code.size() == 2) {
    return match(word_of(code), {{0xffff, 0x9002, Flow::other},            // c.ebreak
                                 {0xf07f, 0x9002, Flow::call},             // c.jalr
                                 {0xfdff, 0x8082, Flow::ret},              // c.jr ra or t0
                                 {0xf07f, 0x8002, Flow::indirect_jump}});  // c.jr
  }
  return match(word_of(code),
               {{0xffffffff, 0x000e0367, Flow::indirect_jump},  // a PLT's jalr t1, t3
                {0x000d8fff, 0x00008067, Flow::ret},            // jr ra or t0
                {0x00000fff, 0x00000067, Flow::indirect_jump},  // jr
                {0x00000fff, 0x0000006f, Flow::other},          // j
                {0x00000077, 0x00000067, Flow::call}});         // jal, jalr
}

const SystemCalls kOldCalls{.mmap = {90, 192}, .sigaction = {67, 174}, .sigreturn = {119, 173}};
const SystemCalls kGenericCalls{.mmap = {222}, .sigaction = {134}, .sigreturn = {139}};

const std::vector<Machine> kMachines{
    {.name = "x86_64",
     .cpu = "max",
     .register_reader = "x86_cpu_gdb_read_register",
     .word_size = 8,
     .code_address_mask = ~uint64_t{0},
     .registers = {"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11",
                   "r12", "r13", "r14", "r15"},
     .sp = 7,
     .system_calls = {.mmap = {9}, .sigaction = {13}, .sigreturn = {15}},
     .flow_of = x86_flow},
    {.name = "i386",
     .cpu = "max",
     .register_reader = "x86_cpu_gdb_read_register",
     .word_size = 4,
     .code_address_mask = 0xffffffff,
     .registers = {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"},
     .sp = 4,
     .system_calls = kOldCalls,
     .flow_of = x86_flow},
    {.name = "aarch64",
     .cpu = "max,pauth-impdef=on,sve-default-vector-length=32",
     .register_reader = "aarch64_cpu_gdb_read_register",
     .word_size = 8,
     .code_address_mask = (uint64_t{1} << 48) - 1,
     .registers = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
                   "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
                   "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp"},
     .sp = 31,
     .links = {30},
     .vector_granules = 4,
     .system_calls = kGenericCalls,
     .flow_of = aarch64_flow},
    {.name = "arm",
     .cpu = "max",
     .register_reader = "arm_cpu_gdb_read_register",
     .word_size = 4,
     .code_address_mask = 0xfffffffe,
     .registers = {"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12",
                   "sp", "lr"},
     .sp = 13,
     .links = {14},
     .cpsr = 25,
     .system_calls = kOldCalls,
     .flow_of = arm_flow},
    {.name = "riscv64",
     .cpu = "rv64,v=true,vext_spec=v1.0,vlen=256",
     .register_reader = "riscv_cpu_gdb_read_register",
     .word_size = 8,
     .code_address_mask = ~uint64_t{0},
     .registers = {"",   "ra", "sp", "gp", "tp",  "t0",  "t1", "t2", "s0", "s1", "a0",
                   "a1", "a2", "a3", "a4", "a5",  "a6",  "a7", "s2", "s3", "s4", "s5",
                   "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6"},
     .sp = 2,
     .links = {1, 5},
     .vector_granules = 32,
     .system_calls = kGenericCalls,
     .flow_of = riscv_flow},
};

}  // namespace

const Machine* find_machine(std::string_view name) {
  const auto found = std::ranges::find(kMachines, name, &Machine::name);
  return found == kMachines.end() ? nullptr : &*found;
}

}  // namespace unspool::oracle
