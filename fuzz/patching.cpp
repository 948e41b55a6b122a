// Targets for writing files again.
#include "formats/elf/binary.h"
#include "fuzz/elf_builder.h"
#include "fuzz/packed.h"
#include "fuzz/target.h"
#include "patcher/patch.h"
#include "patcher/read_back.h"
#include "patcher/sframe_rows.h"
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

// Takes rows as they are, where `patch` would let only those through that the emulator has seen.
void run_sframe_writer(Bytes input) {
  constexpr Address kPlace = 0x7000'0000;
  ElfPlan plan = unpack_plan(input);
  if (plan.arch->sframe_abi == 0) return;
  std::erase_if(plan.sections, [](const auto& section) { return section.name == ".sframe"; });
  const Binary binary = open_alone(bytes_of(build_elf(plan)));
  SframeCounts counts;
  Table table = make_sframe(binary.arch(), EntryMap(binary.sources()), std::array{kEveryAddress},
                            {}, /*is_linked=*/true, counts);
  table.resolve(kPlace, binary.arch().word_size);
  plan.sections.push_back({".sframe", kPlace, std::string(as_text(table.bytes))});
  const Binary output = open_alone(bytes_of(build_elf(plan)));
  try {
    read_back_sframe(output);
  } catch (const Error& error) {
    require(false, error.what());
  }
}

Seeds sframe_writer_seeds(const File& sample) {
  const ElfFile elf(sample);
  if (sample.bytes.size() > kLargestSample || elf.arch().sframe_abi == 0) return {};
  return {pack(elf, {".text", ".plt", ".eh_frame"})};
}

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
          {"sframe-writer", run_sframe_writer, sframe_writer_seeds},
          {"debug-file", run_debug_file, seeds_of<Accept::linked>}};
}

}  // namespace unspool::fuzz
