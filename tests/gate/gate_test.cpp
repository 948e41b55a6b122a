#include <map>

#include "tests/support/faulty.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Gate, FailsWithNothingToCheck) {
  EXPECT_NE(run("mkdir empty && echo text >empty/notes && unspool check empty").exit, 0);
  link_library(".data\n.quad 1\n");
  EXPECT_NE(run("unspool check a.so").exit, 0);
}

int gate(const std::string& arguments) { return run("unspool check " + arguments).exit; }

TEST(Gate, TightensOnRequestAndNeverLoosens) {
  link_library(sound("f") + without_rows("bare"));
  EXPECT_EQ(gate("a.so --min-proved 50"), 0);
  EXPECT_EQ(gate("a.so --min-proved 51"), 1);
  EXPECT_EQ(gate("a.so --fail-on no-cfi"), 1);
  link_library(faulty("f"));
  EXPECT_EQ(gate("a.so --fail-on no-cfi"), 1);
  EXPECT_EQ(gate("a.so --fail-on unproven"), 1);
}

TEST(Gate, ALibraryThatLostItsRowsFailsInCompany) {
  link_library(sound("f"));
  write_file("f.c", "int g(void); int f(void) { return g() + 1; }");
  must_run(R"(objcopy -R .eh_frame -R .eh_frame_hdr a.so stripped.so
    gcc -O2 -shared -fPIC -fno-asynchronous-unwind-tables f.c -o never.so
    echo 'int data = 1;' | gcc -shared -xc - -o data.so)");
  for (const std::string library : {"stripped.so", "never.so"})
    EXPECT_THAT(run("unspool check a.so " + library).out,
                HasSubstr(library + ": error: its code has no"));
  EXPECT_EQ(gate("a.so data.so"), 0);
}

TEST(Gate, RowsThatTheIndexLeavesOutCountAsMissingUnderAnySelection) {
  link_library(sound("f") + sound("g"));
  const ElfFile elf(map_file(scratch("a.so")));
  constexpr size_t kOffsetOfCount = 8;
  std::string bytes = read_file("a.so");
  --bytes[elf.find_section(".eh_frame_hdr")->bytes.data() - elf.file().bytes.data() +
          kOffsetOfCount];
  write_file("short.so", bytes);
  EXPECT_EQ(gate("a.so --fail-on no-cfi"), 0);
  EXPECT_EQ(gate("short.so --fail-on no-cfi"), 1);
  EXPECT_EQ(gate("short.so --fail-on no-cfi --only f"), 1);
}

TEST(Selection, NamesWhatItLeavesOutForWantOfASource) {
  link_library(sound("fine"), "-g");
  must_run("mv a.so good.so");
  link_library(faulty("f"));
  const Ran found = run("unspool check . --only '*.s'");
  EXPECT_THAT(found.err, testing::AllOf(HasSubstr("a.so: the selection leaves out 1 place"),
                                        HasSubstr("skipped ./a.so")));
  EXPECT_EQ(found.exit, 0);
  EXPECT_EQ(gate("good.so a.so --only '*.s'"), 2) << "it was named, and could not be told";
  link_library(sound("f"));
  EXPECT_EQ(gate("good.so a.so --only '*.s'"), 0);
}

TEST(Gate, AMissingDirectoryOfDebugFilesIsAnError) {
  link_library(sound("f"));
  EXPECT_EQ(gate("a.so --debug-dir ."), 0);
  EXPECT_EQ(gate("a.so --debug-dir typo"), 2);
}

TEST(Gate, AProgramThatLostItsOwnRowsFails) {
  write_file("main.c", "int main(void) { return 0; }");
  for (const Target& each : targets()) {
    must_run(each.gnu +
             "gcc main.c -fno-asynchronous-unwind-tables -fno-unwind-tables -o bare && " +
             each.gnu + "gcc main.c -fasynchronous-unwind-tables -o advised");
    EXPECT_EQ(gate("bare"), each.name == "riscv64" ? 0 : 1) << each;
    EXPECT_EQ(gate("advised --fail-on no-cfi"), 0) << each;
  }
}

TEST(Gate, AnEntryPointOfTheUsersOwnIsNotStartUpCode) {
  write_file("a.s", sound("f") + without_rows("kernel_main", "call f"));
  must_run("gcc -static -nostdlib -e kernel_main a.s -o program");
  EXPECT_EQ(gate("program --fail-on no-cfi"), 1);
}

TEST(Gate, SeesACallInThumbCodeWithoutRowsOrNames) {
  const std::string library = assemble(target("arm"), R"(.thumb; .globl f; .type f,%function
    f: .fnstart; .save {r4, lr}; push {r4, lr}; bl bare; pop {r4, pc}; .fnend; .size f,.-f
    .section .text.bare,"ax"; .thumb_func; bare: push {r4, lr}; blx r0; pop {r4, pc})",
                                       "-s");
  const auto findings = objects_at(unspool_json("check " + library).at(0), "findings");
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].getBoolean("at_call"), true);
}

class StartupCode : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, StartupCode, each_target(), target_name);

TEST_P(StartupCode, CountsAgainstNobodyButTheUsersOwnConstructorDoes) {
  write_file("main.c", "int puts(const char*); int main(void) { return puts(\"\"); }");
  write_file("own.c", "int n; __attribute__((constructor)) static void up(void) { ++n; }");
  const std::string cc = GetParam().gnu + "gcc -O2 -fPIC ";
  must_run(cc + "-fasynchronous-unwind-tables -c main.c && " + cc +
           "-fno-asynchronous-unwind-tables -fno-unwind-tables -c own.c");
  for (const std::string flags : {"", "-s", "-s -no-pie", "-s -shared"}) {
    must_run(fmt::format("{0} {1} main.o -o plain && {0} {1} main.o own.o -o own", cc, flags));
    const Ran plain = run("unspool check plain --min-proved 100 --fail-on no-cfi,unproven");
    EXPECT_EQ(plain.exit, 0) << flags << plain.out;
    EXPECT_EQ(gate("own --fail-on no-cfi"), 1) << flags;
  }
}

// The origin of the finding in each function.
std::map<std::string, std::string> origins(const std::string& arguments) {
  std::map<std::string, std::string> found;
  for (const auto& finding : objects_at(unspool_json("check " + arguments).at(0), "findings"))
    found[finding.getString("function").value_or("").str()] = text_at(finding, "origin");
  return found;
}

void link_mixed(const std::string& flags) {
  must_run("mkdir -p src vendor");
  write_file("src/own.S", faulty("own") + sound("fine"));
  write_file("vendor/lib.cc", R"(extern "C" int puts(const char*);
    namespace vendor { void odd() { asm volatile("push %rax; pop %rax"); } }
    extern "C" { __attribute__((used)) static void local() { asm volatile("push %rax; pop %rax; nop"); } }
    int main() { return puts(""); })");
  must_run(
      "gcc -O2 src/own.S vendor/lib.cc -Wl,-z,noexecstack,--no-ld-generated-unwind-info -o app " +
      flags);
}

TEST(Origin, ComesFromTheBestEvidenceThereIs) {
  using testing::Pair;
  link_mixed("-g");
  EXPECT_THAT(origins("app"),
              testing::IsSupersetOf({Pair("own", "assembly"), Pair("local", "compiler"),
                                     Pair("_init", "startup"), Pair("", "linker")}));
  link_mixed("");
  EXPECT_THAT(origins("app"),
              testing::IsSupersetOf({Pair("own", "unknown"), Pair("local", "compiler"),
                                     Pair("_ZN6vendor3oddEv", "compiler")}));
}

TEST(Origin, OfAssemblyIsNeverTakenFromTheFileBeforeIt) {
  write_file("main.c", "int main(void) { return 0; }");
  write_file("own.s", faulty("own").substr(std::size(".globl own;")));
  for (const char* linker : {"bfd", "gold", "lld", "mold"}) {
    must_run(fmt::format("gcc -fuse-ld={} -Wl,-z,noexecstack main.c own.s -o app", linker));
    EXPECT_THAT(origins("app"), testing::Contains(testing::Pair("own", Not("compiler")))) << linker;
  }
}

TEST(Origin, ChoosesTheAdvice) {
  link_mixed("-g");
  EXPECT_THAT(
      run("unspool check app --origin assembly").out,
      testing::AllOf(HasSubstr(".cfi_adjust"), HasSubstr("unspool fix "), HasSubstr("src/own.S")));
  EXPECT_THAT(run("unspool check app --origin compiler").out,
              testing::AllOf(Not(HasSubstr(".cfi_")), HasSubstr("GNU C++"),
                             HasSubstr("unspool patch app")));
}

TEST(Origin, NamesTheCompilersThatSignedAFileWithoutDebugInformation) {
  write_file("a.cc", R"(void odd() { asm volatile("push %rax; pop %rax"); } int main() {})");
  EXPECT_THAT(run("clang++ -O2 a.cc -o app && unspool check app").out,
              testing::ContainsRegex("clang version [^\n]* wrote these rows"));
}

TEST(Origin, AdvisesNoPatchWhereThatWouldChangeNothing) {
  const std::string library = assemble(target("arm"), R"(.globl f; .type f,%function
    f: .fnstart; push {r4, lr}; blx r0; pop {r4, pc}; .fnend; .size f,.-f)");
  must_run(fmt::format("GOARCH=arm GOCACHE={}/go-cache go build -o go '{}'", UNSPOOL_BUILD_DIR,
                       source_path("corpus/programs/hello.go")));
  for (const std::string& file : {library, std::string("go")}) {
    EXPECT_THAT(run("unspool check -q " + file).out,
                testing::AllOf(HasSubstr("--write-baseline"), Not(HasSubstr("unspool patch"))));
  }
  const Ran advised = run("unspool check go --only 'main.*'");
  EXPECT_EQ(advised.exit, 0);
  EXPECT_EQ(advised.err, "");
}

TEST(Selection, MatchesNamesPathsMembersAndOrigins) {
  link_mixed("-g");
  must_run("tar cf p.tar app");
  for (const auto& [arguments, wrong] : {std::pair("app", 3),
                                         {"app --only 'src/*'", 1},
                                         {"app --only ./vendor/", 2},
                                         {"app --only own.S", 1},
                                         {"app --only 'vendor::odd' --only own", 2},
                                         {"app --only fine", 0},
                                         {"app --except '*.cc'", 1},
                                         {"app --origin compiler --except 'loc*'", 1},
                                         {"p.tar --only app", 3}}) {
    const auto file = unspool_json(fmt::format("check {}", arguments)).at(0);
    EXPECT_EQ(number_at(object_at(file, "summary"), "wrong"), wrong) << arguments;
    EXPECT_EQ(gate(arguments), wrong > 0 ? 1 : 0) << arguments;
  }
}

TEST(Selection, ThatMatchesNothingIsAnError) {
  link_mixed("");
  for (const char* arguments :
       {"--only fine --only typo", "--origin assembly", "--except '*' --origin unknown"}) {
    const Ran ran = run(fmt::format("unspool check app {}", arguments));
    EXPECT_EQ(ran.exit, 2) << arguments;
    EXPECT_THAT(ran.err, HasSubstr("matches nothing"));
  }
}

TEST(Names, ComeFromPlainLabels) {
  link_library("label: .cfi_startproc; push %rbx; pop %rbx; ret; .cfi_endproc\n");
  EXPECT_THAT(run("unspool check a.so").out, HasSubstr("in label+0x1"));
}

TEST(Names, OfGoSurviveStrippingAndEachFunctionCountsOnce) {
  must_run(fmt::format("GOCACHE={}/go-cache go build -o full '{}' && strip -o bare full",
                       UNSPOOL_BUILD_DIR, source_path("corpus/programs/hello.go")));
  for (const std::string file : {"full", "bare"}) {
    const auto report = unspool_json("check --only main.main " + file).at(0);
    EXPECT_EQ(number_at(object_at(report, "summary"), "functions"), 1) << file;
  }
}

TEST(Recipe, GatesAStaticProjectsOwnCodeWithoutABaseline) {
  must_run(fmt::format("cp -r '{}'/* . && make check", source_path("examples/mixed")));
  const std::string line = must_run("grep -n -m1 'push' src/sum.S | cut -d: -f1 | tr -d '\\n'");
  const Ran ran = run("sed -i '0,/cfi_adjust_cfa_offset/{//d}' src/sum.S && make check");
  EXPECT_NE(ran.exit, 0);
  EXPECT_THAT(ran.out, HasSubstr("(sum.S:" + line + ")"));
}

}  // namespace
}  // namespace unspool::test
