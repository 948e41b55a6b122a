// One file that has been compressed with zstd, xz, lz4 or gzip.
#pragma once

#include "base/bytes.h"
#include "base/parallel.h"

namespace unspool {

bool is_compressed(Bytes start);

// Gives `sink` the contents, a piece at a time. Throws if they are damaged, or come to more than
// `limit`.
void decompress(Bytes compressed, uint64_t limit, FunctionRef<void(Bytes)> sink);

// libarchive reads past gzip's checksums. Throws if one is wrong, or the contents come to more than
// `limit`. Does nothing to a file of another kind.
void verify_gzip(Bytes file, uint64_t limit);

}  // namespace unspool
