// Targets for what comes with the code: debug information, and the packages around it.
#include "formats/elf/source_lines.h"
#include "formats/inputs/package.h"
#include "formats/object/linked_objects.h"
#include "fuzz/elf_builder.h"
#include "fuzz/packed.h"
#include "fuzz/target.h"
#include "gate/examine.h"

namespace unspool::fuzz {
namespace {

constexpr size_t kLargestSample = 64 << 10;

void run_debug_info(Bytes input) {
  constexpr uint64_t kPlacesToTry = 32;
  const Binary binary(unpack(input), {.file = "", .roots = {}});
  SourceLines lines(binary);
  for (const Segment& code : binary.elf().code()) {
    for (uint64_t i = 0; i < kPlacesToTry; ++i) {
      const Address address = code.range.begin + code.range.size() * i / kPlacesToTry;
      keep(lines.at(address));
      keep(lines.unit_at(address));
      keep(lines.inlined_at(address));
    }
  }
}

Seeds debug_info_seeds(const File& sample) {
  const ElfFile elf(sample);
  if (sample.bytes.size() > kLargestSample || elf.find_section(".debug_line") == nullptr) return {};
  return {pack(elf, {".text", ".debug_abbrev", ".debug_addr", ".debug_aranges", ".debug_info",
                     ".debug_line", ".debug_line_str", ".debug_ranges", ".debug_rnglists",
                     ".debug_str", ".debug_str_offsets"})};
}

void run_package(Bytes input) {
  const auto check_member = [](const File& member) {
    require(classify_contents(member.member, member.bytes) == Contents::code, "a member is code");
  };
  const auto ignore = [](const std::string& /*member*/, const Error& /*error*/) {};
  const auto by_length = [](const std::string& member) {
    return static_cast<Interest>(member.size() % 3);
  };
  read_package(file_in_memory(as_text(input)), {check_member, ignore, by_length});
}

Seeds package_seeds(const File& sample) {
  return classify_contents(sample.path, sample.bytes) == Contents::package ? whole(sample)
                                                                           : Seeds();
}

void run_objects(Bytes input) {
  // A member of a package cannot be a thin archive, which would lead to this machine's files.
  File file = file_in_memory(as_text(input));
  file.member = "input";
  const Binary binary(file, {.file = "", .roots = {}}, Accept::objects);
  if (binary.objects() == nullptr) return;
  require(examine(binary).size() == binary.objects()->members().size(), "each member has a result");
}

Seeds object_seeds(const File& sample) {
  return sample.path.ends_with(".rel") || sample.path.ends_with(".a") ? whole(sample) : Seeds();
}

}  // namespace

std::vector<Target> input_targets() {
  return {{"debug-info", run_debug_info, debug_info_seeds},
          {"package", run_package, package_seeds},
          {"objects", run_objects, object_seeds}};
}

}  // namespace unspool::fuzz
