// A directory of sidecars that many jobs can share.
#pragma once

#include <unordered_set>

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
Stored compile_into_store(const std::string& directory, const Binary& binary,
                          const CompileOptions& options);

// The functions of one binary that have been found to need no repair, so that a later run need not
// look again. A store keeps them in DIR/sound, as hashes of their addresses and code.
class SoundFunctions {
 public:
  // With no `directory`, they are only remembered.
  SoundFunctions(const Binary& binary, const std::string& directory);

  bool contains(Range function) const { return hashes_.contains(hash_of(function)); }
  void insert(Range function) { has_grown_ |= hashes_.insert(hash_of(function)).second; }
  void save() const;

 private:
  uint64_t hash_of(Range function) const;

  const ElfFile& elf_;
  std::string path_;
  std::unordered_set<uint64_t> hashes_;
  bool has_grown_ = false;
};

}  // namespace unspool
