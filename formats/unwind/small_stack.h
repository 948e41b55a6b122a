#pragma once

#include <llvm/ADT/SmallVector.h>

namespace unspool {

// The only container of the readers that unspool_backtrace() shares. There, `Usual` is its limit.
template <class T, unsigned Usual>
using SmallStack = llvm::SmallVector<T, Usual>;

}  // namespace unspool
