#pragma once

#include <cstdint>
#include <string_view>

namespace unspool {

// Of a finding, or of a function, which has the worst of its findings'. The worst comes first.
enum class Verdict : uint8_t { wrong, unproven, no_cfi, note, proved };

std::string_view name_of(Verdict verdict);

}  // namespace unspool
