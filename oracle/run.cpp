#include "oracle/run.h"

#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "formats/elf/elf_file.h"
#include "oracle/machine.h"

namespace unspool::oracle {
namespace {

// Debian 13's qemu-user is static, and loads no plugins. There, scripts/install-deps unpacks
// Debian 12's into this directory.
constexpr const char* kPrivateQemu = "/usr/local/lib/unspool-qemu";

}  // namespace

void record(const Run& run) {
  const std::string& program = run.command.at(0);
  const Arch& arch = *in_context(program, [&] { return &ElfFile(map_file(program)).arch(); });
  const Machine* machine = find_machine(arch.name);
  if (machine == nullptr) fail("{}: the oracle cannot run {}", program, arch.name);
  if (run.trace.contains(',')) fail("{}: qemu takes no comma in this path", run.trace);

  std::string qemu = fmt::format("qemu-{}", machine->name);
  if (std::filesystem::exists(kPrivateQemu)) {
    qemu = fmt::format("{}/{}", kPrivateQemu, qemu);
    setenv("LD_LIBRARY_PATH", kPrivateQemu, 1);
  }
  std::vector<std::string> words{
      qemu,
      "-cpu",
      run.cpu.empty() ? std::string(machine->cpu) : run.cpu,
      "-singlestep",
      "-seed",
      "1",
      "-plugin",
      fmt::format("{},out={},limit={}", UNSPOOL_RECORDER, run.trace, run.limit)};
  if (!run.sysroot.empty()) words.insert(words.end(), {"-L", run.sysroot});
  for (const std::string& variable : run.environment) words.insert(words.end(), {"-E", variable});
  words.insert(words.end(), run.command.begin(), run.command.end());

  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  fail("{}: {}", words[0], std::strerror(errno));
}

}  // namespace unspool::oracle
