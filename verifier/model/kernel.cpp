#include "verifier/model/kernel.h"

#include <array>
#include <string>

#include "base/error.h"

namespace unspool {

std::span<const Kernel> known_kernels() {
  static constexpr std::array kKernels{
      Kernel{.version = "6.1",
             .frame_alignment = 32,
             .smallest_frame = 32,
             .compares_after_gotos = true,
             .iterates_callbacks = false,
             .skips_unused_globals = false,
             .compares_ranges = false,
             .combines_ranges = false,
             .splits_masks = false,
             .spills_any_scalar = false,
             .links_scalars = false,
             .traces_across_calls = false,
             .longest_history = UINT32_MAX},
      Kernel{.version = "6.12",
             .frame_alignment = 16,
             .smallest_frame = 0,
             .compares_after_gotos = false,
             .iterates_callbacks = true,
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

const Kernel& find_kernel(std::string_view version) {
  std::string known;
  for (const Kernel& kernel : known_kernels()) {
    if (version == kernel.version || version.starts_with(fmt::format("{}.", kernel.version))) {
      return kernel;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", kernel.version);
  }
  fail("there is no model of the verifier in Linux {}; choose from {}", version, known);
}

}  // namespace unspool
