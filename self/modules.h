// From an address to its module, without a lock.
//
// glibc's _dl_find_object() says where a module is, but not which it is: dlopen() often puts one
// where another has just been, with the same size and even the same link map. So what is known of a
// module belongs to its build, wherever that is loaded, and is never changed or freed. A walk that
// enters a module which could have been replaced first looks at the build id there, unless nothing
// has been loaded since the last look.
#pragma once

#include "runtime/table.h"
#include "self/image.h"

namespace unspool::self {

struct Build {
  Image image;
  const uwt_table* sidecar = nullptr;
  uint32_t first_key = 0;  // each byte of code has a key in the cache, unless this is zero
};

struct Module {
  const Build* build;  // null where there is no module
  uintptr_t bias;
  uintptr_t start;  // of its code
  uintptr_t size;
  uint32_t first_key;  // the build's, or zero

  bool contains(uintptr_t address) const { return address - start < size; }
  bool is_cached() const { return first_key != 0; }
  uint32_t key_of(uintptr_t address) const { return first_key + (address - start); }

  // Whether the same build is still there.
  bool is_loaded() const;
};

// For the length of one walk.
class Modules {
 public:
  Modules() {}  // NOLINT(modernize-use-equals-default): the arrays are left unset

  // `module` lasts until the next call. To return it would take a copy, which stalls.
  void find(uintptr_t address, Module& module);

 private:
  Module find_unguessed(uintptr_t address);
  Module ask_loader(uintptr_t address);

  size_t count_ = 0;
  std::array<Module, 8> checked_;
  std::optional<Build> unlisted_;  // one without a build id, or for which there is no room
};

// Has later walks look at this sidecar's module afresh.
void forget_builds_of(const uwt_table& sidecar);

}  // namespace unspool::self
