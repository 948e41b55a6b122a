#pragma once

#include "emulator/discover/function.h"

namespace unspool {

// Assembly may call through a pointer with any link register, and the callee's return then looks
// like a tail call. Gives the root of such a function its link, and returns the starts that it
// changed.
llvm::DenseSet<Address> find_other_links(Functions& functions,
                                         const llvm::DenseSet<Address>& called);

// Works out from the call graph what each function need not keep, what it inherits from those that
// jump to it, and whether it is known how it is entered. Returns the summaries that callers should
// apply, of the functions that do not keep the ABI.
Image::Summaries settle_conventions(const Image& image, Functions& functions);

}  // namespace unspool
