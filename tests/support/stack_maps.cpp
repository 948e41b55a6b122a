#include "tests/support/stack_maps.h"

namespace unspool::test {

std::string llc(const Target& target) {
  // Working out a patchpoint's live-out registers crashes llc on x86-64.
  const std::map<std::string, std::string> flags{{"x86_64", "-enable-patchpoint-liveness=false"},
                                                 {"aarch64", ""},
                                                 {"riscv64", "-mattr=+m,+d,+c -target-abi=lp64d"}};
  return fmt::format("llc -O2 -mtriple={} {} -relocation-model=pic -filetype=obj ", target.triple,
                     flags.at(target.name));
}

void compile_stack_map_corpus(const Target& target, const std::string& flags) {
  must_run(fmt::format(
      "for name in list main shapes; do {} {} {} {}/$name.ll -o $name.o || exit; done", llc(target),
      target.name == "riscv64" ? "-mattr=+v" : "", flags, source_path("corpus/stackmaps")));
}

std::string link_stack_map_corpus(const Target& target, const std::string& flags) {
  compile_stack_map_corpus(target, flags);
  must_run("ld.lld -z notext -pie --build-id list.o main.o shapes.o -o cases");
  return scratch("cases");
}

RecordFields find_record(const std::string& path, uint64_t id) {
  const ElfFile elf(map_file(path));
  const Bytes section = elf.find_section(".llvm_stackmaps")->bytes;
  const size_t start = section.data() - elf.file().bytes.data();
  for (ByteReader reader(elf.file().bytes, start); reader.offset() < start + section.size();) {
    const size_t blob = reader.offset();
    const uint64_t function_count = reader.u64() >> 32;
    const uint64_t constant_count = reader.u64() & UINT32_MAX;
    reader.skip(24 * function_count + 8 * constant_count);
    for (size_t function = blob + 16; function < blob + 16 + 24 * function_count; function += 24) {
      for (uint64_t left = ByteReader(elf.file().bytes, function + 16).u64(); left > 0; --left) {
        if (reader.u64() == id) return {blob, function + 8, reader.offset(), reader.offset() + 8};
        reader.skip(llvm::alignTo(12 * (reader.u64() >> 48), 8));
        reader.skip(llvm::alignTo(4 * (reader.u32() >> 16) + 4, 8) - 4);
      }
    }
  }
  fail("no record has the id {}", id);
}

void add_to_fields(const std::string& path, std::initializer_list<size_t> offsets, int32_t amount) {
  std::string bytes = read_file(path);
  for (const size_t offset : offsets) {
    const uint32_t sum = ByteReader(bytes_of(bytes), offset).u32() + amount;
    std::memcpy(&bytes[offset], &sum, sizeof sum);
  }
  write_file("changed", bytes);
}

}  // namespace unspool::test
