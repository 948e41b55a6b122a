// Frames that need more than a register and an offset: vectors, an index, and signatures.
#include "runtime/unspool.h"
#include "tests/support/stacks.h"

namespace unspool::test {
namespace {

// For a program that then includes the source under test, and calls compare() from deep in it.
constexpr const char* kComparison = R"(
#include <execinfo.h>
#include <stdio.h>
#include <ucontext.h>
#include <unspool.h>

extern char __executable_start, etext;
static __attribute__((noinline)) void compare(void) {
  void* theirs[16];
  const int depth = backtrace(theirs, 16);
  ucontext_t context;
  getcontext(&context);
  unspool_registers registers;
  unspool_registers_from_context(&registers, &context);
  const unspool_module module = {(uintptr_t)&__executable_start, (uintptr_t)&etext, 0,
                                 unspool_open("program.uwt", NULL)};
  uint64_t ours[16];
  unspool_end end;
  int agrees = unspool_walk(&(unspool_space){&module, 1}, &registers, ours, 16, &end) == depth;
  for (int i = 1; i < depth; ++i) agrees &= ours[i] == (uintptr_t)theirs[i];
  printf("%s, %s\n", agrees && depth > 5 ? "agrees" : "disagrees", unspool_end_name(end));
}
)";

TEST(ScalableFrames, TheLibraryWalksThemAtEveryVectorLength) {
  write_file("program.c", fmt::format("{}#define AT_THE_BOTTOM compare()\n#include \"{}\"\n",
                                      kComparison, source_path("corpus/stacks/scalable.c")));
  must_run(fmt::format(R"(mkdir include && cp /usr/include/xxhash.h include
    aarch64-linux-gnu-gcc -O1 -static -march=armv8.2-a+sve -fomit-frame-pointer -Iinclude -I{0} \
      -I{0}/runtime {0}/runtime/*.c program.c -o program && unspool compile program)",
                       source_path("")));
  EXPECT_THAT(must_run("unspool dump program.uwt"), testing::HasSubstr("*vg"));
  for (const int bytes : {16, 64, 256}) {
    EXPECT_EQ(must_run(fmt::format("qemu-aarch64 -cpu max,sve-default-vector-length={} ./program",
                                   bytes)),
              "agrees, root\n");
  }
}

// qemu's cores do not have the vector length.
TEST(ScalableFrames, ACoreIsWalkedWithoutTheVectorLength) {
  const std::string source = source_path("corpus/stacks/scalable.c");
  for (const char* compiler :
       {"aarch64-linux-gnu-gcc",
        "clang --target=aarch64-linux-gnu -fuse-ld=lld -fomit-frame-pointer"}) {
    must_run(fmt::format("{} -O2 -static -march=armv8.2-a+sve {} -o program", compiler, source));
    crash_under_qemu(target("aarch64"), "-cpu max,sve-default-vector-length=32 ./program");
    const SeenStack stack = unwind("core --exe program").stacks.at(0);
    EXPECT_THAT(stack.chain_in("program"), testing::StartsWith("bottom inner outer main "))
        << compiler;
    EXPECT_EQ(stack.end, "root");
  }
}

TEST(IndexedCfa, IsInTheTableAndIsChecked) {
  // The CFA is 8 above what is in the slot at rsp + r9 * 8 + 16.
  const auto library = [](int slot) {
    return assemble(target("x86_64"), fmt::format(R"(
      .globl f, here; .type f, @function
      f:    .cfi_startproc
            mov %rsp, %rax; .cfi_def_cfa_register %rax
            sub $256, %rsp; and $-32, %rsp
            mov $3, %r9d
            mov %rax, {0}(%rsp)
            .cfi_escape 0x0f, 10, 0x77, 16, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8
      here: mov {0}(%rsp), %rsp; .cfi_def_cfa %rsp, 8
            ret
            .cfi_endproc; .size f, . - f)",
                                                  slot));
  };
  const std::string right = library(40);
  EXPECT_EQ(text_at(unspool_json("lookup " + right + " here").at(0), "cfa"), "[rsp+16+8*r9]+8");
  EXPECT_EQ(number_at(object_at(unspool_json("check " + right).at(0), "summary"), "proved"), 1);
  EXPECT_EQ(number_at(object_at(unspool_json("check " + library(48)).at(0), "summary"), "wrong"),
            1);
}

TEST(IndexedCfa, LeavesNoRowOfLibcryptoUnsupported) {
  const auto table =
      unspool_json("compile -o crypto.uwt " + target("x86_64").libraries + "libcrypto.so.3").at(0);
  EXPECT_EQ(number_at(table, "unsupported_rows"), 0);
}

TEST(Signatures, AreStrippedWhateverTheSizeOfAnAddress) {
  const Binary binary(map_file(assemble(target("aarch64"), R"(
      .globl f, back
      f:    .cfi_startproc
            paciasp; .cfi_negate_ra_state
            str x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16
            blr x0
      back: brk #0
            .cfi_endproc)")));
  must_run("unspool compile -o f.uwt " + binary.file().path);
  unspool_table* table = unspool_open(scratch("f.uwt").c_str(), nullptr);
  for (const unsigned bits : {39, 42, 48, 52}) {
    const uint64_t top = uint64_t{1} << bits;
    const unspool_module module{top - 0x200000, top - 0x100000, top - 0x200000, table};
    const uint64_t back = module.bias + address_of(binary, "back");
    uint64_t signed_back = back | low_bits(~uint64_t{0} << bits, 55);
    const auto read = [](void* word, uint64_t /*address*/, void* buffer, size_t size) {
      return std::memcpy(buffer, word, size) != nullptr;
    };
    const unspool_space space{&module, 1, read, &signed_back};
    unspool_registers registers{back, UINT32_MAX, {}};
    registers.values[31] = top - 0x1000;
    std::array<uint64_t, 3> pcs{};
    unspool_walk(&space, &registers, pcs.data(), pcs.size(), nullptr);
    EXPECT_THAT(pcs, testing::Each(back)) << bits;
  }
  unspool_close(table);
}

}  // namespace
}  // namespace unspool::test
