// Targets for writing files again.
#include "formats/elf/binary.h"
#include "fuzz/elf_builder.h"
#include "fuzz/target.h"
#include "patcher/patch.h"
#include "report/tables/patched.h"

namespace unspool::fuzz {
namespace {

constexpr size_t kLargestSample = 64 << 10;

Binary open_alone(Bytes input, Accept accept = Accept::objects) {
  return Binary(file_in_memory(as_text(input)), {.file = "", .roots = {}}, accept);
}

void run_patch(Bytes input) {
  const Binary binary = open_alone(input);
  const bool adds_sframe = binary.arch().sframe_abi != 0 && input.size() % 16 == 0;
  const Patched patched = patch(binary, adds_sframe);
  require_harmless(as_text(binary.file(), "output", patched));
  keep(as_json(binary.file(), "output", patched));
}

void run_debug_file(Bytes input) { keep(make_debug_file(open_alone(input, Accept::linked))); }

template <Accept accept>
Seeds seeds_of(const File& sample) {
  if (sample.bytes.size() > kLargestSample) return {};
  // A debug file is made of sections.
  const bool has_sections = !open_alone(sample.bytes, accept).elf().sections().empty();
  if (accept == Accept::linked && !has_sections) return {};
  return whole(sample);
}

}  // namespace

std::vector<Target> patching_targets() {
  return {{"patch", run_patch, seeds_of<Accept::objects>},
          {"debug-file", run_debug_file, seeds_of<Accept::linked>}};
}

}  // namespace unspool::fuzz
