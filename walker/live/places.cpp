#include "walker/live/places.h"

#include <llvm/ADT/Hashing.h>

namespace unspool {

namespace {

// Equal texts are one pointer by now.
auto content_of(const Place& place) {
  return std::tuple(place.address, place.module.data(), place.build_id.data(),
                    place.function.data(), place.function_start, place.source.file.data(),
                    place.source.line, place.inlined.size(), place.own_source().line);
}

}  // namespace

size_t LastingPlaces::ByContent::operator()(const Place& place) const {
  return llvm::hash_combine(place.address.value_or(0), place.module.data(), place.function.data());
}

bool LastingPlaces::ByContent::operator()(const Place& one, const Place& other) const {
  return content_of(one) == content_of(other);
}

const Place* LastingPlaces::copy_of(const Place* place) {
  if (place == nullptr) return nullptr;
  const Place*& known = copies_[place];
  if (known == nullptr) known = add(*place);
  return known;
}

void LastingPlaces::clear() {
  copies_.clear();
  places_.clear();
  strings_.clear();
}

const Place* LastingPlaces::add(Place place) {
  for (std::string_view* text : {&place.module, &place.function, &place.source.file})
    *text = keep(*text);
  for (InlinedCall& call : place.inlined) {
    for (std::string_view* text : {&call.function, &call.inside.file, &call.call.file})
      *text = keep(*text);
  }
  place.build_id = bytes_of(keep(as_text(place.build_id)));
  return &*places_.insert(std::move(place)).first;
}

}  // namespace unspool
