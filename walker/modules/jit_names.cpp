#include "walker/modules/jit_names.h"

#include <filesystem>

#include "base/system.h"
#include "formats/process/jit_dump.h"

namespace unspool {

JitNames::JitNames(std::string map_path) : map_path_(std::move(map_path)) {}

JitNames::~JitNames() = default;

void JitNames::add_dump(std::string path, bool shares_clock) {
  dump_path_ = std::move(path);
  shares_clock_ = shares_clock;
}

// They are copied, as their writer may still be running.
void JitNames::read_files() try {
  std::error_code ignored;
  if (const std::string path = std::exchange(map_path_, {}); std::filesystem::exists(path, ignored))
    in_context(path, [&] { map_.emplace(copy_of(map_file(path)), history_); });
  if (const std::string path = std::exchange(dump_path_, {}); !path.empty())
    in_context(path, [&] { dumps_.push_back(std::make_unique<JitDump>(copy_of(map_file(path)))); });
} catch (const Error& error) {
  problem_ = error.what();
}

JitNames::Name JitNames::find(Address address, uint64_t time) {
  if (!map_path_.empty() || !dump_path_.empty()) read_files();
  Range lifetime = kEveryAddress;
  if (!dumps_.empty()) {
    const JitDump::Found found =
        dumps_.back()->find(address, shares_clock_ ? std::optional(time) : std::nullopt);
    lifetime = found.lifetime;
    if (found.function != nullptr)
      return {found.function->name, found.function->range.begin, lifetime};
  }
  if (!map_) return {{}, {}, lifetime};
  const auto [function, in_map] = map_->find(address, time);
  lifetime = lifetime.clipped_to(in_map);
  if (function == nullptr) return {{}, {}, lifetime};
  return {function->name, function->range.begin, lifetime};
}

}  // namespace unspool
