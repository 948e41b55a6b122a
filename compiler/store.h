// A directory of sidecars that many jobs can share.
#pragma once

#include "compiler/compile.h"

namespace unspool {

struct Stored {
  Compiled compiled;
  std::string path;
  bool reused;
};

// A stripped and an unstripped file share a build id, so a file's name has the recipe too:
// DIR/<build id>-<recipe>.uwt. Writers of one name write the same bytes, each atomically, and so
// need no lock.
Stored compile_into_store(const std::string& directory, const Program& program,
                          const CompileOptions& options);

// "<build id>-<recipe>", for the other files that a store keeps of a program.
std::string name_in_store(Bytes identity, uint64_t recipe);

void create_store(const std::string& directory);

// Atomically, after making its directory.
void write_into_store(const std::string& path, Bytes contents);

}  // namespace unspool
