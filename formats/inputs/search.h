// From the paths that a user names to the files that a command works on.
#pragma once

#include "formats/inputs/package.h"

namespace unspool {

// An input that was not worked on, and why.
struct Omission {
  std::string path;
  std::string member;
  std::string cause;

  std::string name() const { return name_of_input(path, member); }
};

struct Omissions {
  std::vector<Omission> unread;   // each is an error
  std::vector<Omission> skipped;  // found in a search, and not what the command is for
};

// Something that the search met. Whatever might hold code is reported, so that nothing is left
// out in silence.
struct Found {
  enum class Kind : uint8_t {
    named,   // by the user; `file` has only its path
    listed,  // in a directory; the same
    member,  // of a package; `file` is whole
    unread,
    skipped,
  };
  Kind kind;
  File file;
  uint64_t size = 0;
  std::string cause{};  // if unread or skipped
  size_t argument = 0;  // the index of the path that led here
};

// Visits in the order of `paths`, and of the names within a directory. A link in a directory is
// followed if it leads to a file that the search would not meet otherwise. If `opens_packages` is
// false, a package is visited as any other file is.
void find_inputs(const std::vector<std::string>& paths, bool opens_packages, InterestIn interest_in,
                 FunctionRef<void(Found)> visit);

}  // namespace unspool
