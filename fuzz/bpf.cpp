// eBPF objects, and the model of the kernel's verifier.
#include <bpf/btf.h>

#include "formats/bpf/btf.h"
#include "formats/bpf/imports.h"
#include "formats/elf/elf_file.h"
#include "fuzz/elf_builder.h"
#include "fuzz/target.h"
#include "verifier/model/load.h"

namespace unspool::fuzz {
namespace {

constexpr uint32_t kPatience = 1000;  // most loops would run to the kernel's million

void run_object(Bytes input) {
  const BpfObject object = read_bpf_object(file_in_memory(as_text(input)));
  const Kernel& kernel = known_kernels()[input.size() % known_kernels().size()];
  for (const BpfProgram& program : object.programs | std::views::take(2))
    keep(estimate_load(kernel, object, program, kPatience));
}

Seeds object_seeds(const File& sample) {
  constexpr size_t kLargestSeed = 32 << 10;
  return read_bpf_object(sample).file.bytes.size() > kLargestSeed ? Seeds() : whole(sample);
}

void ask_about(const btf* types, uint32_t id, size_t choice) try {
  constexpr std::array kAccesses{"0", "0:0", "0:1", "1", "0:0:0", "0:2:1", "0:1:0:3"};
  const std::string name = btf__name_by_offset(types, btf__type_by_id(types, id)->name_off);
  keep(import_symbol(types, types, name, true));
  if (btf_is_func(btf__type_by_id(types, id))) keep(import_function(types, name));
  const auto kind = static_cast<uint32_t>(choice % (BPF_CORE_TYPE_MATCHES + 1));
  keep(import_answer(types, types, {kind, id, kAccesses[choice % kAccesses.size()]}));
} catch (const Error&) {
  return;
}

// The same types serve as the object's and as the kernel's.
void run_btf(Bytes input) {
  constexpr uint32_t kMostTypes = 128;
  const std::string elf =
      build_elf({find_arch("x86_64"), {{".BTF", 0, std::string(as_text(input)), 0}}});
  const Btf types = read_btf_section(bytes_of(elf));
  for (uint32_t id = 1; id < std::min(btf__type_cnt(types.get()), kMostTypes); ++id)
    ask_about(types.get(), id, input.size() + btf__type_by_id(types.get(), id)->name_off);
}

Seeds btf_seeds(const File& sample) {
  const Btf types = has_elf_magic(sample.bytes) ? read_btf_section(sample.bytes) : nullptr;
  if (!types) return {};
  uint32_t size = 0;
  const void* bytes = btf__raw_data(types.get(), &size);
  return {std::string(static_cast<const char*>(bytes), size)};
}

// A byte for the kernel, one for where a second function starts, then instructions.
void run_verifier(Bytes input) {
  ByteReader reader(input);
  const uint8_t choice = reader.u8();
  const uint32_t second = reader.u8();
  BpfProgram program{"input", BPF_PROG_TYPE_PERF_EVENT, {}, {}, {}, {}};
  while (reader.remaining() >= sizeof(bpf_insn))
    program.instructions.push_back(reader.read<bpf_insn>());
  const auto size = static_cast<uint32_t>(program.instructions.size());
  if (size == 0) fail("no instructions");
  program.lines.resize(size);
  program.functions.push_back({"input", 0, second == 0 ? size : std::min(second, size), false, {}});
  if (program.functions[0].end < size) {
    using Kind = BpfFunction::Argument::Kind;
    program.functions.push_back(
        {"second", second, size, choice >= 0x80, {{Kind::context}, {Kind::memory, 16}}});
  }
  const BpfObject object{{},
                         {{"array", BPF_MAP_TYPE_ARRAY, 4, 64, 4},
                          {".rodata", BPF_MAP_TYPE_ARRAY, 4, 16, 1, {1, 2, 3, 4, 5, 6, 7, 8}, true},
                          {"outer", BPF_MAP_TYPE_HASH_OF_MAPS, 8, 4, 4, {}, false, 0},
                          {"programs", BPF_MAP_TYPE_PROG_ARRAY, 4, 4, 4}},
                         {}};
  keep(estimate_load(known_kernels()[choice % known_kernels().size()], object, program, kPatience));
}

Seeds verifier_seeds(const File& sample) {
  constexpr size_t kLongestSeed = 255;
  Seeds seeds;
  for (BpfProgram& program : read_bpf_object(sample).programs) {
    if (program.instructions.size() > kLongestSeed || program.functions.size() > 2) continue;
    for (bpf_insn& insn : program.instructions) {
      if (is_wide(insn) && insn.src_reg == BPF_PSEUDO_MAP_IDX) insn.imm = 0;
      if (is_wide(insn) && insn.src_reg == BPF_PSEUDO_MAP_IDX_VALUE) insn.imm = 1;
    }
    seeds.push_back(raw<uint8_t>(seeds.size()) + raw<uint8_t>(program.functions.back().start) +
                    std::string(as_text(bytes_of(program.instructions))));
  }
  return seeds;
}

}  // namespace

std::vector<Target> bpf_targets() {
  return {{"bpf-object", run_object, object_seeds},
          {"btf", run_btf, btf_seeds},
          {"verifier", run_verifier, verifier_seeds}};
}

}  // namespace unspool::fuzz
