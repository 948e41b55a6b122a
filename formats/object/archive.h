// Static libraries, as `ar` writes them.
#pragma once

#include <vector>

#include "base/file.h"

namespace unspool {

// A member that is of no use, and why.
struct UnreadMember {
  std::string name;
  std::string cause;
  bool is_foreign = false;  // it is sound, but not an object file that we know
};

// From the first bytes of a file. A Debian package has the same format, and is not one.
bool is_static_library(Bytes start);

// The members in order, each with File::member set. Those of a thin archive are files of their
// own, and one that cannot be read goes to `unread`. Throws if the archive itself is damaged.
std::vector<File> read_archive(const File& archive, std::vector<UnreadMember>& unread);

}  // namespace unspool
