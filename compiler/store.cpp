#include "compiler/store.h"

#include <filesystem>

#include "base/text.h"

namespace unspool {
namespace {

std::optional<Sidecar> open_if_sound(const std::string& path, Bytes identity, uint64_t recipe) try {
  Sidecar sidecar(map_file(path));
  const bool matches = sidecar.header().recipe == recipe &&
                       std::ranges::equal(sidecar.section(UWT_BUILD_ID), identity);
  return matches ? std::optional(sidecar) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::string name_in_store(Bytes identity, uint64_t recipe) {
  constexpr size_t kMostDigitsInName = 128;
  return fmt::format("{}-{:016x}", to_hex(identity).substr(0, kMostDigitsInName), recipe);
}

void create_store(const std::string& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) fail("cannot create the store {}: {}", directory, error.message());
}

void write_into_store(const std::string& path, Bytes contents) {
  create_store(std::filesystem::path(path).parent_path());
  write_atomically(path, contents);
}

Stored compile_into_store(const std::string& directory, const Program& program,
                          const CompileOptions& options) {
  const std::vector<uint8_t> identity = identity_of(program);
  const uint64_t recipe = recipe_for(program, options);
  const std::string path =
      std::filesystem::path(directory) / (name_in_store(identity, recipe) + ".uwt");
  if (auto sidecar = open_if_sound(path, identity, recipe)) return {{*sidecar, {}}, path, true};

  Compiled compiled = compile(program, options);
  write_into_store(path, compiled.sidecar.bytes());
  return {std::move(compiled), path, false};
}

}  // namespace unspool
