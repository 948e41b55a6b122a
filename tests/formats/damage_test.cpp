// Input that once crashed a reader.
#include "tests/support/tools.h"

#include <linux/btf.h>

#include "formats/bpf/bpf_object.h"
#include "fuzz/elf_builder.h"

namespace unspool::test {
namespace {

using namespace fuzz;
using testing::HasSubstr;

TEST(Damage, AnErrorInAListThatIsReadLazilyIsStillAMessage) {
  std::string elf =
      build_elf({find_arch("x86_64"), {{".text", 0x1000, "\xc3", SHF_ALLOC | SHF_EXECINSTR}}});
  const uint64_t symbol_table =
      ByteReader(bytes_of(elf)).read<Elf64_Ehdr>().e_shoff + 2 * sizeof(Elf64_Shdr);
  elf[symbol_table + offsetof(Elf64_Shdr, sh_link)] = 99;
  const Ran ran = run("unspool check " + write_file("input", elf));
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, HasSubstr("damaged ELF file"));
}

TEST(Damage, AHashTableThatLeadsOutOfAFileWithoutSections) {
  const std::string path =
      assemble(target("x86_64"), ".globl a, b, c\na: ret\nb: ret\nc: ret", "-Wl,--hash-style=gnu");
  must_run("llvm-objcopy --strip-sections " + path);
  const ElfFile elf(map_file(path));
  EXPECT_EQ(elf.symbols().size(), 3);
  const size_t table =
      elf.bytes_at(elf.dynamic_value(DT_GNU_HASH).value()).data() - elf.file().bytes.data();
  write_file("input", read_file(path).replace(table, sizeof(uint32_t), raw(0x7fff'ffff)));
  const Ran ran = run("unspool check input");
  EXPECT_EQ(ran.exit, 2);
  EXPECT_THAT(ran.err, HasSubstr("cut short"));
}

TEST(Damage, AnAddressThatGoesToTheZeroRegisterHasAShape) {
  const std::string path = assemble(
      target("aarch64"), ".cfi_startproc\nadr xzr, .\nstr x19, [sp, -16]!\nbrk 0\n.cfi_endproc");
  EXPECT_THAT(run("unspool check " + path).out, HasSubstr("1 wrong"));
}

TEST(Damage, AnEbpfFunctionLargerThanItsFile) {
  std::string object = build_elf({find_arch("x86_64"), {}, {{"f", 8, ~uint64_t{7}}}});
  object.replace(offsetof(Elf64_Ehdr, e_machine), sizeof(uint16_t), raw<uint16_t>(EM_BPF));
  EXPECT_THAT([&] { read_bpf_object(file_in_memory(object)); },
              testing::ThrowsMessage<Error>(HasSubstr("larger than the file")));
}

TEST(Damage, TypesThatLeadNowhereOrToThemselves) {
  const std::string object = read_file(UNSPOOL_BUILD_DIR "/corpus/bpf/development/calls.bpf.o");
  const size_t section = object.find(raw<uint16_t>(BTF_MAGIC) + raw<uint8_t>(BTF_VERSION) + '\0' +
                                     raw<uint32_t>(sizeof(btf_header)));
  const size_t first_type = section + sizeof(btf_header);
  ASSERT_EQ(BTF_INFO_KIND(ByteReader(bytes_of(object), first_type).read<btf_type>().info),
            BTF_KIND_PTR);
  // A newer libbpf finds the second itself.
  for (const auto& [target, cause] :
       {std::pair(1U, "defined by itself"), {1U << 20, "does not exist|invalid referenced type"}}) {
    const btf_type constant{0, BTF_KIND_CONST << 24, {target}};
    const std::string damaged =
        std::string(object).replace(first_type, sizeof constant, raw(constant));
    EXPECT_THAT([&] { read_bpf_object(file_in_memory(damaged)); },
                testing::ThrowsMessage<Error>(testing::ContainsRegex(cause)));
  }
}

}  // namespace
}  // namespace unspool::test
