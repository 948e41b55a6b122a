// Copies of places, which outlast their modules.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/Support/StringSaver.h>

#include <set>

#include "walker/stack.h"

namespace unspool {

// A writer remembers what it has said of each place, by its address, to the end of the run. A
// module that is freed and opened again gets the same copies.
class LastingPlaces {
 public:
  const Place* copy_of(const Place* place);

  // Call it when a module is freed, since other places may then come to have the same addresses.
  void forget_originals() { copies_.clear(); }

 private:
  struct ByContent {
    bool operator()(const Place& one, const Place& other) const;
  };

  std::string_view keep(std::string_view text) { return strings_.save(llvm::StringRef(text)); }

  llvm::BumpPtrAllocator allocator_;
  llvm::UniqueStringSaver strings_{allocator_};
  std::set<Place, ByContent> places_;
  llvm::DenseMap<const Place*, const Place*> copies_;
};

}  // namespace unspool
