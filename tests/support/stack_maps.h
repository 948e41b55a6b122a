// Binaries with stack maps, built from corpus/stackmaps.
#pragma once

#include "tests/support/tools.h"

namespace unspool::test {

// The architectures for which LLVM emits stack maps.
inline auto each_stack_map_target() {
  return testing::Values(target("x86_64"), target("aarch64"), target("riscv64"));
}

// Flags of llc that let roots stay in callee-saved registers.
constexpr const char* kRegisterRoots = "-max-registers-for-gc-values=4 -fixup-allow-gcptr-in-csr";

// The start of a command that compiles IR to an object.
std::string llc(const Target& target);

// Compiles list.o, main.o and shapes.o.
void compile_stack_map_corpus(const Target& target, const std::string& flags = "");

// Links those as "cases" too, and returns its path.
std::string link_stack_map_corpus(const Target& target, const std::string& flags = "");

// Where fields of the record with this id are, as offsets into the file.
struct RecordFields {
  size_t blob;
  size_t frame_size;
  size_t instruction_offset;
  size_t locations;

  size_t type_of(size_t location) const { return locations + 12 * location; }
  size_t register_of(size_t location) const { return type_of(location) + 4; }
  size_t offset_of(size_t location) const { return type_of(location) + 8; }
};
RecordFields find_record(const std::string& path, uint64_t id);

// Writes a copy of the file as "changed", with `amount` added to the 32 bits at each offset.
void add_to_fields(const std::string& path, std::initializer_list<size_t> offsets, int32_t amount);

}  // namespace unspool::test
