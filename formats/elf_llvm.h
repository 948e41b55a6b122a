// Shared by the files that read ELF through LLVM.
#pragma once

#include <llvm/Object/ELF.h>

#include "base/bytes.h"

namespace unspool {

template <class T>
T value_or_fail(llvm::Expected<T> result) {
  if (!result) fail("damaged ELF file: {}", toString(result.takeError()));
  return std::move(*result);
}

template <class Layout>
llvm::object::ELFFile<Layout> parse_elf(Bytes bytes) {
  return value_or_fail(llvm::object::ELFFile<Layout>::create(as_text(bytes)));
}

}  // namespace unspool
