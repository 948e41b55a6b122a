#include "self/modules.h"

#include <atomic>

#include "self/load_count.h"
#include "self/sidecars.h"

namespace unspool::self {
namespace {

struct Listed {
  std::atomic<bool> is_current;  // set once the rest is
  Build build;
  uwt_table installed;
  mutable std::atomic<uint64_t> last_seen;  // see sighting()
};

constexpr size_t kMostBuilds = 1024;
constinit std::array<Listed, kMostBuilds> listed{};
constinit std::atomic<size_t> listed_count;
constinit std::atomic<uint64_t> keys_used;

// Guesses, each checked before it is used.
using Hints = std::array<std::atomic<const Listed*>, 256>;
constinit Hints permanent_by_region{};
constinit Hints by_start{};

std::atomic<const Listed*>& hint(Hints& hints, uint32_t key) {
  return hints[key * 0x9e3779b1U >> 24];
}

std::atomic<const Listed*>& region_hint(uintptr_t address) {
  return hint(permanent_by_region, address >> 20);
}

std::span<Listed> all_listed() {
  return {listed.data(), std::min(listed_count.load(), kMostBuilds)};
}

Module place(const Build& build, uintptr_t bias) {
  const Range code = build.image.code;
  return {&build, bias, static_cast<uintptr_t>(bias + code.begin),
          static_cast<uintptr_t>(code.size()), build.first_key};
}

// A module's place and the count of loads so far, as one word that is not zero.
std::optional<uint64_t> sighting(const Module& module) {
  constexpr unsigned kPageBits = 36;
  const uint64_t page = module.start / kPage;
  const uint64_t loads = load_count().value_or(0);
  if (loads == 0 || page >> kPageBits != 0 || loads >> (64 - kPageBits) != 0) return std::nullopt;
  return loads << kPageBits | page;
}

// For an address at which the loader has some module. It counts each before it lists it.
bool is_still_there(const Listed& known, const Module& module) {
  const std::optional<uint64_t> now = sighting(module);
  if (now && known.last_seen == *now) return true;
  if (!module.is_loaded()) return false;
  if (now) known.last_seen = *now;
  return true;
}

// Two threads may both list a build, which only wastes room.
const Listed* list(const Image& image, const dl_find_object& object) {
  for (const Listed& each : all_listed()) {
    if (each.is_current && each.build.image == image) return &each;
  }
  const bool is_recognisable = image.fixed_bias || image.id.size >= 2 * sizeof(uint32_t);
  if (!is_recognisable || listed_count >= kMostBuilds) return nullptr;
  const size_t index = listed_count++;
  if (index >= kMostBuilds) return nullptr;

  Listed& added = listed[index];
  const uwt_table* given = find_given(image.id);
  added.build = {image, given};
  if (given == nullptr && open_installed(object, image.id, added.installed))
    added.build.sidecar = &added.installed;
  const uint64_t used = keys_used.fetch_add(image.code.size());
  if (used + image.code.size() < UINT32_MAX) added.build.first_key = used + 1;
  added.is_current = true;
  if (find_given(image.id) != given) added.is_current = false;
  return &added;
}

}  // namespace

// A build id is a hash, so one word of it tells builds apart.
bool Module::is_loaded() const {
  const Image& image = build->image;
  if (image.fixed_bias) return true;
  const size_t from_end = sizeof(uint32_t) + image.id.size % sizeof(uint32_t);
  return holds_word(bias + image.id_end - from_end,
                    ByteReader(image.id.view().last(from_end)).u32());
}

void Modules::find(uintptr_t address, Module& module) {
  if (const Listed* guess = region_hint(address); guess != nullptr && guess->is_current) {
    module = place(guess->build, *guess->build.image.fixed_bias);
    if (module.contains(address)) return;
  }
  module = find_unguessed(address);
}

[[gnu::noinline]] Module Modules::find_unguessed(uintptr_t address) {
  for (const Module& module : std::span(checked_.data(), std::min(count_, checked_.size()))) {
    if (module.contains(address)) return module;
  }
  const Module module = ask_loader(address);
  if (!module.contains(address)) return {};
  if (module.is_cached()) checked_[count_++ % checked_.size()] = module;
  return module;
}

Module Modules::ask_loader(uintptr_t address) {
  dl_find_object object;
  if (!find_object(address, object)) return {};
  const auto module_of = [&](const Build& build) {
    return place(build, build.image.bias_in(object));
  };

  auto& guess = hint(by_start, address_of(object.dlfo_map_start) / kPage);
  const Listed* found = guess;
  if (found == nullptr || !found->is_current || !module_of(found->build).contains(address) ||
      !is_still_there(*found, module_of(found->build))) {
    const std::optional<Image> image = Image::read(object);
    if (!image) return {};
    found = list(*image, object);
    if (found == nullptr) return module_of(unlisted_.emplace(Build{*image, find_given(image->id)}));
    guess = found;
  }
  if (found->build.image.fixed_bias) region_hint(address) = found;
  return module_of(found->build);
}

void forget_builds_of(const uwt_table& sidecar) {
  for (Listed& each : all_listed()) {
    if (each.is_current && is_table_of(sidecar, each.build.image.id)) each.is_current = false;
  }
}

}  // namespace unspool::self
