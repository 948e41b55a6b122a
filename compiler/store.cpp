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

Stored compile_into_store(const std::string& directory, const Binary& binary,
                          const CompileOptions& options) {
  constexpr size_t kMostDigitsInName = 128;
  const std::vector<uint8_t> identity = identity_of(binary.elf());
  const uint64_t recipe = recipe_for(binary, options);
  const std::string name =
      fmt::format("{}-{:016x}.uwt", to_hex(identity).substr(0, kMostDigitsInName), recipe);
  const std::string path = std::filesystem::path(directory) / name;
  if (auto sidecar = open_if_sound(path, identity, recipe)) return {{*sidecar, {}}, path, true};

  Compiled compiled = compile(binary, options);
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) fail("cannot create the store {}: {}", directory, error.message());
  write_atomically(path, compiled.sidecar.bytes());
  return {std::move(compiled), path, false};
}

}  // namespace unspool
