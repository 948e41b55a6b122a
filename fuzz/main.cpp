// unspool_fuzz list
// unspool_fuzz seed TARGET DIRECTORY SAMPLE...
// unspool_fuzz replay TARGET INPUT...
// unspool_fuzz run TARGET [libFuzzer's arguments]
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "base/text.h"
#include "fuzz/elf_builder.h"
#include "fuzz/target.h"

// Only the fuzz preset links libFuzzer.
extern "C" [[gnu::weak]] int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                                 int (*test)(const uint8_t*, size_t));

namespace unspool::fuzz {

void require(bool holds, const char* claim) {
  if (holds) return;
  llvm::errs() << "it is not so that " << claim << '\n';
  std::abort();
}

void require_harmless(std::string_view text) {
  for (const llvm::StringRef line : llvm::split(text, '\n'))
    require(printable(line) == line, "output is harmless text");
}

namespace {

Target chosen;

int test_one(const uint8_t* data, size_t size) try {
  chosen.run({data, size});
  return 0;
} catch (const Error&) {
  return 0;
}

void write_seeds(const std::string& directory, const File& sample) {
  Seeds seeds;
  try {
    seeds = chosen.seeds_from(sample);
  } catch (const Error&) {
    return;  // the sample is for other targets
  }
  for (const std::string& seed : seeds) {
    write_atomically(fmt::format("{}/{:016x}", directory, hash_bytes(bytes_of(seed))),
                     bytes_of(seed));
  }
}

int run(std::span<char*> arguments) {
  std::vector<Target> targets;
  for (const auto group : {binary_targets, input_targets, patching_targets, sidecar_targets,
                           bpf_targets, stack_targets, text_targets})
    std::ranges::copy(group(), std::back_inserter(targets));
  const std::string_view verb = arguments.size() > 1 ? arguments[1] : "";
  if (verb == "list") {
    for (const Target& target : targets) std::puts(std::string(target.name).c_str());
    return 0;
  }
  if (arguments.size() < 4) fail("usage: unspool_fuzz list|seed|replay|run TARGET FILE...");
  const auto found = std::ranges::find(targets, std::string_view(arguments[2]), &Target::name);
  if (found == targets.end()) fail("no target is named {}", arguments[2]);
  chosen = *found;
  set_thread_count(1);

  if (verb == "seed") {
    for (const char* path : arguments.subspan(4)) write_seeds(arguments[3], map_file(path));
    return 0;
  }
  if (verb == "replay") {
    for (const char* path : arguments.subspan(3))
      in_context(path, [&] { chosen.run(file_in_memory(as_text(map_file(path).bytes)).bytes); });
    return 0;
  }
  if (verb != "run" || LLVMFuzzerRunDriver == nullptr) fail("this build cannot {}", verb);
  int count = static_cast<int>(arguments.size()) - 2;
  char** rest = &arguments[2];
  return LLVMFuzzerRunDriver(&count, &rest, test_one);
}

}  // namespace
}  // namespace unspool::fuzz

int main(int argc, char** argv) try {
  return unspool::fuzz::run(std::span(argv, argc));
} catch (const std::exception& error) {
  llvm::errs() << "unspool_fuzz: " << error.what() << '\n';
  return 2;
}
