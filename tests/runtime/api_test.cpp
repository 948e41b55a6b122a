#include "runtime/unspool.h"

#include "tests/support/tools.h"

namespace unspool::test {
namespace {

TEST(CApi, LooksUpARuleAndRefusesOtherFiles) {
  const std::string library = assemble(target("x86_64"), R"(.globl f
f: .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16; .cfi_offset %rbp,-16
  ud2
  .cfi_endproc)");
  must_run("unspool compile -o f.uwt " + library);
  const char* error = nullptr;
  EXPECT_EQ(unspool_open(library.c_str(), &error), nullptr);
  EXPECT_NE(error, nullptr);

  unspool_table* table = unspool_open(scratch("f.uwt").c_str(), &error);
  ASSERT_NE(table, nullptr) << error;
  const Address f = address_of(Binary(map_file(library)), "f");
  unspool_rule rule;
  ASSERT_EQ(unspool_lookup(table, f + 1, &rule), UNSPOOL_RULE);
  using testing::FieldsAre;
  EXPECT_THAT(rule.cfa, FieldsAre(UNSPOOL_VALUE, 7, 16, 0));
  EXPECT_THAT(rule.return_address, FieldsAre(UNSPOOL_MEMORY, UNSPOOL_CFA, -8, 0));
  EXPECT_THAT(rule.registers[6], FieldsAre(UNSPOOL_MEMORY, UNSPOOL_CFA, -16, 0));
  EXPECT_EQ(unspool_lookup(table, f - 1, nullptr), UNSPOOL_NONE);
  unspool_close(table);
}

TEST(CApi, WalkingCallsNothingThatASignalHandlerMayNot) {
  write_file("exports",
             "{ global: unspool_walk; unspool_lookup; unspool_registers_from_context; "
             "unspool_visit_roots; unspool_lookup_safepoint; unspool_end_name; unspool_build_id; "
             "local: *; };");
  const std::string imports = must_run(fmt::format(
      R"(gcc -O2 -fPIC -shared -nostdlib -ffunction-sections -Wl,--gc-sections,--version-script=exports \
      -I{0} {0}/runtime/*.c -o walk.so && nm -D -u -j walk.so)",
      source_path("")));
  for (const llvm::StringRef name : llvm::split(llvm::StringRef(imports).trim(), '\n'))
    EXPECT_THAT(name.str(), testing::ContainsRegex("^(|memcpy|memset|__stack_chk_fail)$"));
}

// Prints the stack of a fault, with the sidecars that are in the current directory.
constexpr const char* kCrash = R"(
#define _GNU_SOURCE
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool.h>

static unspool_module modules[16];
static unspool_space space = {modules};

static int add_module(struct dl_phdr_info* info, size_t size, void* data) {
  char path[4096];
  snprintf(path, sizeof path, "%s.uwt", *info->dlpi_name ? basename(info->dlpi_name) : "crash");
  const char* error;
  const unspool_table* table = unspool_open_loaded(path, info, &error);
  if (!table && !*info->dlpi_name) puts(error);
  for (const ElfW(Phdr)* at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; ++at) {
    const uint64_t start = info->dlpi_addr + at->p_vaddr;
    if (at->p_type == PT_LOAD && at->p_flags & PF_X)
      modules[space.module_count++] = (unspool_module){start, start + at->p_memsz, info->dlpi_addr, table};
  }
  return 0;
}

static void on_crash(int number, siginfo_t* info, void* context) {
  unspool_registers registers;
  unspool_registers_from_context(&registers, context);
  uint64_t pcs[32];
  unspool_end end;
  const size_t depth = unspool_walk(&space, &registers, pcs, 32, &end);
  for (size_t i = 0; i < depth; ++i) printf("0x%016llx\n", (unsigned long long)pcs[i]);
  exit(puts(unspool_end_name(end)) < 0);
}

static int by_start(const void* a, const void* b) { return *(uint64_t*)a < *(uint64_t*)b ? -1 : 1; }
static int* volatile nowhere;
static int compare_badly(const void* a, const void* b) { return *nowhere; }

int main(void) {
  dl_iterate_phdr(add_module, NULL);
  qsort(modules, space.module_count, sizeof *modules, by_start);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO}, NULL);
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare_badly);
  return numbers[0];
}
)";

TEST(CApi, ALoadedBinaryRefusesTheSidecarOfAnEarlierBuild) {
  write_file("crash.c", kCrash);
  for (const char* id : {"sha1", "none"}) {
    const auto crash = [&](const char* level, const char* then) {
      return run(fmt::format("gcc {0} -Wl,--build-id={1} -I{2}/runtime crash.c "
                             "{3}/runtime/libunspool.a -o crash && {4} && ./crash",
                             level, id, source_path(""), UNSPOOL_BUILD_DIR, then))
          .out;
    };
    EXPECT_THAT(crash("-O1", "unspool compile crash >&2"),
                testing::MatchesRegex("(0x.{16}\n){2}no-rule\n"));
    EXPECT_THAT(crash("-O0", "true"),
                testing::MatchesRegex(".* another build .*\n0x.{16}\nno-rule\n"));
  }
}

class CrashHandler : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, CrashHandler, each_target(), target_name);

TEST_P(CrashHandler, WalksFromTheFaultThroughLibcToMain) {
  write_file("crash.c", kCrash);
  const Target& target = GetParam();
  const std::string pcs = must_run(fmt::format(
      R"(mkdir include && cp /usr/include/xxhash.h include
    {0}gcc -O1 -g -no-pie -funwind-tables -Iinclude -I{1} -I{1}/runtime {1}/runtime/*.c \
      crash.c -o crash
    unspool compile crash >&2 && unspool compile {2}libc.so.6 --repair -o libc.so.6.uwt >&2
    {3} -L {2}.. -E LD_LIBRARY_PATH={2} ./crash >stack
    grep ^0x stack | {0}addr2line -f -e crash | sed -n 'p;n')",
      target.gnu, source_path(""), target.libraries, target.qemu));
  EXPECT_THAT(pcs, testing::ContainsRegex("^compare_badly\n(\\?\\?\n)+main\n"));
}

}  // namespace
}  // namespace unspool::test
