// Each source of rows against the .debug_frame of the same build, and how sources combine.
#include "base/text.h"
#include "compiler/compile.h"
#include "emulator/decode/decoder.h"
#include "tests/support/readelf.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

std::string source_at(const std::string& input, const std::string& address) {
  const auto row = unspool_json(fmt::format("lookup {} {}", input, address)).at(0);
  return text_at(row, "kind") == "none" ? "none" : text_at(row, "source");
}

TEST(Exidx, AgreesWithDebugFrameAtEveryCall) {
  for (const char* flags : {"-O2 -mthumb", "-O2 -marm", "-O0 -marm", "-O0 -mthumb"}) {
    SCOPED_TRACE(flags);
    must_run(
        fmt::format("arm-linux-gnueabihf-gcc {} -g -funwind-tables -fPIC -shared {} -o full.so && "
                    "llvm-strip -g -o exidx.so full.so",
                    flags, source_path("corpus/programs/frames.c")));
    const Binary full(map_file(scratch("full.so")));
    const Sidecar precise = compile(full, {.all_registers = true}).sidecar;
    const Sidecar exidx =
        compile(Binary(map_file(scratch("exidx.so"))), {.all_registers = true}).sidecar;
    size_t calls = 0;
    const std::string listing =
        must_run("arm-linux-gnueabihf-objdump -d full.so | grep -P '\\tblx?\\t' | cut -d: -f1");
    for (const llvm::StringRef line : llvm::split(llvm::StringRef(listing).trim(), '\n')) {
      const Address address = parse_hex(line.trim()).value();
      if (precise.lookup(address) == 0) continue;
      Row expected = precise.row_of(precise.lookup(address));
      ASSERT_EQ(expected.source, Source::debug_frame);
      expected.source = Source::exidx;
      expected.calls_only = true;
      EXPECT_TRUE(exidx.row_of(exidx.lookup(address)) == expected) << hex(address);
      ++calls;
    }
    EXPECT_GT(calls, 20);
  }
}

TEST(Exidx, CantunwindIsNoRule) {
  const std::string path = assemble(target("arm"), R"(
    .globl f, g
    f: .fnstart; .cantunwind; bx lr; .fnend
    g: .fnstart; .save {r4, lr}; push {r4, lr}; .vsave {d8}; vpush {d8}; .pad #4096; sub sp, #4096; bl f; .fnend)");
  EXPECT_EQ(source_at(path, "f"), "none");
  EXPECT_THAT(must_run("unspool lookup " + path + " g"),
              HasSubstr("cfa=sp+4112 ra=[cfa-4]  (exidx, at calls only)"));
}

TEST(Gopclntab, AgreesWithDebugFrame) {
  for (const auto& [name, settings, flags] :
       {std::tuple("x86_64", "GOARCH=amd64", ""),
        {"aarch64", "GOARCH=arm64", ""},
        {"x86_64", "GOARCH=amd64", "-buildmode=pie"},
        {"x86_64", "CGO_ENABLED=1", "-buildmode=pie -ldflags=-linkmode=external"}}) {
    SCOPED_TRACE(fmt::format("{} {}", settings, flags));
    must_run(
        fmt::format("{} GOCACHE={}/go-cache go build {} -o full {} && llvm-strip -o stripped full",
                    settings, UNSPOOL_BUILD_DIR, flags, source_path("corpus/programs/hello.go")));
    const Sidecar sidecar = compile(Binary(map_file(scratch("stripped"))), {}).sidecar;
    size_t compared = 0;
    size_t without_rows = 0;
    for (const ReadelfRow& expected : readelf_rows(target(name), scratch("full"), ".debug_frame")) {
      // Go's FDEs take in the padding after a function.
      const uint32_t opcode = sidecar.lookup(expected.range.begin);
      const Row row = sidecar.row_of(opcode);
      if (opcode == 0) ++without_rows;
      // Go's linker describes its signal trampoline as if it were called.
      if (opcode == 0 || row.outermost() || row.cfa.kind == Location::Kind::memory) continue;
      ASSERT_EQ(row.source, Source::gopclntab) << hex(expected.range.begin);
      ASSERT_EQ(to_string(sidecar.arch(), row.cfa), expected.cfa) << hex(expected.range.begin);
      if (to_string(sidecar.arch(), row.ra) == expected.ra) ++compared;
    }
    EXPECT_GT(compared, 3000);
    EXPECT_LT(without_rows, 100);
  }
}

// The rows of a function of a Go program that has .debug_frame too, as `dump` prints them.
std::string go_rows(const std::string& goarch, const std::string& function) {
  return must_run(
      fmt::format("GOARCH={} GOCACHE={}/go-cache go build -o {} {} && unspool dump {} --function "
                  "{} --format json",
                  goarch, UNSPOOL_BUILD_DIR, goarch, source_path("corpus/programs/hello.go"),
                  goarch, function));
}

TEST(Gopclntab, IsInForceAndFollowsTheReturnAddressIntoTheCallForMoreStack) {
  const std::string rows = go_rows("arm64", "main.depth");
  EXPECT_THAT(rows, HasSubstr(R"("cfa":"sp","ra":"x3",)"));
  EXPECT_THAT(rows, testing::Not(HasSubstr("debug_frame")));
}

TEST(Gopclntab, SaysNothingOfAssemblyThatSwitchesStacks) {
  EXPECT_THAT(go_rows("amd64", "runtime.systemstack.abi0"), testing::Not(HasSubstr("cfa")));
}

TEST(Gopclntab, KnowsThatAFaultSeemsToCallSigpanicWithTheLinkRegisterPushed) {
  const std::string rows = go_rows("arm64", "runtime.sigpanic");
  EXPECT_THAT(rows, HasSubstr(R"("kind":"signal")"));
  EXPECT_THAT(rows, HasSubstr(R"("sp":"cfa+16")"));
}

TEST(DebugFile, IsFoundByLinkByBuildIdOrByOption) {
  must_run(fmt::format(
      R"(gcc -O2 -g -fno-asynchronous-unwind-tables -fPIC -shared -Wl,--build-id=0xabcdef01 {} -o full.so
    objcopy --only-keep-debug full.so apart.debug && strip -o bare.so full.so
    objcopy --add-gnu-debuglink=apart.debug bare.so linked.so
    mkdir -p root/.build-id/ab && cp apart.debug root/.build-id/ab/cdef01.debug)",
      source_path("corpus/programs/frames.c")));
  EXPECT_EQ(source_at("bare.so", "leaf"), "none");
  for (const char* input :
       {"linked.so", "bare.so --debug-file apart.debug", "bare.so --debug-dir root"}) {
    EXPECT_EQ(source_at(input, "leaf"), "debug_frame") << input;
  }
  const Ran other = run("unspool compile /bin/true -o out --debug-file apart.debug");
  EXPECT_EQ(other.exit, 2);
  EXPECT_THAT(other.err, HasSubstr("build id"));
}

TEST(Vdso, TheKernelsOwnImageHasRows) {
  EXPECT_EQ(source_at("'[vdso]'", "__vdso_clock_gettime"), "eh_frame");
}

TEST(Arch, EveryNameInADescriptorIsOneOfItsRegisters) {
  for (const Arch* arch : all_archs()) {
    EXPECT_EQ(find_arch(arch->elf_machine, arch->word_size), arch);
    EXPECT_THROW(arch->name_of(arch->registers.size()), Error);
    EXPECT_FALSE(arch->from_dwarf(100'000));
    for (const auto* names :
         {&arch->perf_registers, &arch->core_registers, &arch->signal_registers}) {
      RegisterSet seen;
      for (const std::string_view name : *names)
        seen.insert(name.empty() ? kPc : arch->find_register(name).value());
      EXPECT_TRUE(seen == (arch->general() | RegisterSet::of(kPc))) << arch->name;
    }
  }
  EXPECT_EQ(text_at(unspool_json("arch armv7l").at(0), "arch"), "arm");
  EXPECT_EQ(run("unspool arch vax").exit, 2);
}

}  // namespace
}  // namespace unspool::test
