#pragma once

#include <string>
#include <vector>

#include "base/file.h"

namespace unspool::fuzz {

using Seeds = std::vector<std::string>;

// Both functions may throw Error, which is how bad input is refused. Anything else is a fault.
struct Target {
  std::string_view name;
  void (*run)(Bytes input);
  Seeds (*seeds_from)(const File& sample);  // one of the files that fuzz/make-samples builds
};

std::vector<Target> binary_targets();
std::vector<Target> input_targets();
std::vector<Target> patching_targets();
std::vector<Target> sidecar_targets();
std::vector<Target> bpf_targets();
std::vector<Target> stack_targets();
std::vector<Target> text_targets();

// For what has to hold whatever the input. Aborts.
void require(bool holds, const char* claim);

// That `text` is valid UTF-8 without control characters, but for line ends.
void require_harmless(std::string_view text);

// Makes the optimiser do the work that gave `value`.
template <class T>
void keep(const T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}

inline Seeds whole(const File& sample) { return {std::string(as_text(sample.bytes))}; }

}  // namespace unspool::fuzz
