#include "walker/modules/vdso.h"

#include <elf.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/MemoryBuffer.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/system.h"
#include "formats/elf/binary.h"

namespace unspool {
namespace {

// The least that the kernel will load. It is never run.
int empty_32_bit_program(const Arch& arch) {
  constexpr Elf32_Addr kBase = 0x10000000;
  struct Image {
    Elf32_Ehdr header;
    Elf32_Phdr segment;
  } image{};
  std::ranges::copy(std::string_view(ELFMAG "\1\1\1"), image.header.e_ident);
  image.header.e_type = ET_EXEC;
  image.header.e_machine = arch.elf_machine;
  image.header.e_flags = arch.has_thumb ? EF_ARM_EABI_VER5 : 0;
  image.header.e_entry = kBase;
  image.header.e_phoff = offsetof(Image, segment);
  image.header.e_phentsize = sizeof image.segment;
  image.header.e_phnum = 1;
  image.segment = {PT_LOAD, 0, kBase, kBase, sizeof image, sizeof image, PF_R | PF_X, 0};
  const int descriptor = memfd_create("vdso-probe", MFD_CLOEXEC);
  check_system_call(write(descriptor, &image, sizeof image), "make a 32-bit program");
  return descriptor;
}

// No file holds the 32-bit vDSO, so start a process that has it, and read it from there.
File compat_vdso(const Arch& arch) {
  const int program = empty_32_bit_program(arch);
  const pid_t child = fork();
  if (child == 0) {
    const std::array<char*, 2> arguments{const_cast<char*>("vdso-probe"), nullptr};
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0)
      fexecve(program, arguments.data(), &arguments[1]);
    _exit(1);
  }
  close(program);
  check_system_call(child, "start a process");
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFSTOPPED(status)) fail("cannot start a 32-bit process to read it from");
  const auto reap = llvm::make_scope_exit([&] {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  });

  const auto auxv = llvm::MemoryBuffer::getFileAsStream(fmt::format("/proc/{}/auxv", child));
  if (!auxv) fail("cannot read a 32-bit process: {}", auxv.getError().message());
  ByteReader reader(bytes_of((*auxv)->getBuffer()));
  Elf32_auxv_t entry{};
  while (entry.a_type != AT_SYSINFO_EHDR) entry = reader.read<Elf32_auxv_t>();

  const auto copy = [&](size_t size) {
    auto bytes = std::make_shared<std::vector<uint8_t>>(size);
    const iovec to{bytes->data(), size};
    const iovec from{std::bit_cast<void*>(uintptr_t{entry.a_un.a_val}), size};
    check_system_call(process_vm_readv(child, &to, 1, &from, 1, 0), "read a 32-bit process");
    return File{"[vdso]", *bytes, bytes};
  };
  const auto header = ByteReader(copy(sizeof(Elf32_Ehdr)).bytes).read<Elf32_Ehdr>();
  return copy(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize);
}

}  // namespace

File host_vdso(const Arch& arch) {
  return arch.word_size == sizeof(void*) ? open_input("[vdso]") : compat_vdso(arch);
}

}  // namespace unspool
