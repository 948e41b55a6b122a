#include "verifier/model/kernel.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace unspool {
namespace {

// A series with no patch level means its latest release.
constexpr uint32_t kLastPatch = 255;

constexpr uint32_t code_of(uint32_t major, uint32_t minor, uint32_t patch) {
  return major << 16 | minor << 8 | std::min(patch, kLastPatch);
}

}  // namespace

std::span<const Kernel> known_kernels() {
  static const std::array kKernels{
      Kernel{.version = "6.1",
             .version_code = code_of(6, 1, kLastPatch),
             .frame_alignment = 32,
             .smallest_frame = 32,
             .compares_after_gotos = true,
             .iterates_callbacks = false,
             .has_open_loops = false,
             .grades_pointers = false,
             .skips_unused_globals = false,
             .compares_ranges = false,
             .combines_ranges = false,
             .splits_masks = false,
             .spills_any_scalar = false,
             .links_scalars = false,
             .traces_across_calls = false,
             .longest_history = UINT32_MAX},
      Kernel{.version = "6.12",
             .version_code = code_of(6, 12, kLastPatch),
             .frame_alignment = 16,
             .smallest_frame = 0,
             .compares_after_gotos = false,
             .iterates_callbacks = true,
             .has_open_loops = true,
             .grades_pointers = true,
             .skips_unused_globals = true,
             .compares_ranges = true,
             .combines_ranges = true,
             .splits_masks = true,
             .spills_any_scalar = true,
             .links_scalars = true,
             .traces_across_calls = true,
             .longest_history = 40},
  };
  return kKernels;
}

Kernel find_kernel(std::string_view version) {
  const Kernel& oldest = known_kernels().front();
  const Kernel& newest = known_kernels().back();
  llvm::StringRef rest = version;
  uint8_t major = 0;
  uint8_t minor = 0;
  const bool is_release = !rest.consumeInteger(10, major) && rest.consume_front(".") &&
                          !rest.consumeInteger(10, minor) &&
                          (rest.empty() || rest.consume_front("."));
  if (!is_release || code_of(major, minor, kLastPatch) < oldest.version_code ||
      code_of(major, minor, 0) > newest.version_code) {
    fail("there is no model of the verifier in Linux {}; choose from {} to {}", version,
         oldest.version, newest.version);
  }
  const std::string series = fmt::format("{}.{}", major, minor);
  const auto model = std::ranges::find(known_kernels(), series, &Kernel::version);
  Kernel kernel = model != known_kernels().end() ? *model : oldest;
  uint32_t patch = 0;
  if (rest.consumeInteger(10, patch)) patch = kLastPatch;
  kernel.version_code = code_of(major, minor, patch);
  kernel.is_between_models = kernel.version != series;
  kernel.version = series;
  return kernel;
}

}  // namespace unspool
