#include "compiler/store.h"

#include <filesystem>

#include "base/hash.h"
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

std::string name_in_store(Bytes identity, uint64_t recipe) {
  constexpr size_t kMostDigitsInName = 128;
  return fmt::format("{}-{:016x}", to_hex(identity).substr(0, kMostDigitsInName), recipe);
}

void write_into_store(const std::filesystem::path& path, Bytes contents) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) fail("cannot create the store {}: {}", path.parent_path().string(), error.message());
  write_atomically(path, contents);
}

}  // namespace

Stored compile_into_store(const std::string& directory, const Binary& binary,
                          const CompileOptions& options) {
  const std::vector<uint8_t> identity = identity_of(binary.elf());
  const uint64_t recipe = recipe_for(binary, options);
  const std::string path =
      std::filesystem::path(directory) / (name_in_store(identity, recipe) + ".uwt");
  if (auto sidecar = open_if_sound(path, identity, recipe)) return {{*sidecar, {}}, path, true};

  Compiled compiled = compile(binary, options);
  write_into_store(path, compiled.sidecar.bytes());
  return {std::move(compiled), path, false};
}

// A damaged file needs no checksum: its hashes match nothing.
SoundFunctions::SoundFunctions(const Binary& binary, const std::string& directory)
    : elf_(binary.elf()) {
  if (directory.empty()) return;
  path_ = std::filesystem::path(directory) / "sound" /
          name_in_store(identity_of(elf_), recipe_for(binary, {}));
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path_, ignored)) return;
  const File file = in_context(path_, [&] { return map_file(path_); });
  for (ByteReader reader(file.bytes); reader.remaining() >= sizeof(uint64_t);)
    hashes_.insert(reader.u64());
}

uint64_t SoundFunctions::hash_of(Range function) const {
  const Bytes code = elf_.bytes_at(function.begin);
  return hash_bytes(code.first(std::min<uint64_t>(code.size(), function.size())), function.begin);
}

void SoundFunctions::save() const {
  if (path_.empty() || !has_grown_) return;
  std::vector<uint64_t> sorted(hashes_.begin(), hashes_.end());
  std::ranges::sort(sorted);
  write_into_store(path_, bytes_of(sorted));
}

}  // namespace unspool
