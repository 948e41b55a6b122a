// Copies of places, which outlast their modules.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringSet.h>

#include <unordered_set>

#include "walker/stack.h"

namespace unspool {

// A writer remembers what it has said of each place, by its address. A module that is opened again
// gets the same copies, so that the writer need seldom be told to forget.
class LastingPlaces {
 public:
  const Place* add(Place place);
  const Place* copy_of(const Place* place);  // the same, but quicker the next time
  std::string_view keep(std::string_view text) {
    return text.empty() ? std::string_view()
                        : std::string_view(strings_.insert(text).first->getKey());
  }

  // Call it when a module is freed, since other places may then come to have the same addresses.
  void forget_originals() { copies_.clear(); }
  void clear();

 private:
  struct ByContent {
    size_t operator()(const Place& place) const;
    bool operator()(const Place& one, const Place& other) const;
  };

  llvm::StringSet<> strings_;
  std::unordered_set<Place, ByContent, ByContent> places_;
  llvm::DenseMap<const Place*, const Place*> copies_;
};

}  // namespace unspool
