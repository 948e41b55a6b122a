#pragma once

#include "emulator/domain/rules.h"

namespace unspool {

// The assembler directives that turn the `wrong` rules of `stated` into those of `actual`. With a
// wrong CFA come the saves that the row does not mention yet. Empty if no directive can.
std::vector<std::string> directives_for(const Arch& arch, const Row& stated,
                                        const DerivedRow& actual, std::span<const Register> wrong);

}  // namespace unspool
