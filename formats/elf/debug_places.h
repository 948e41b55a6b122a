#pragma once

#include <filesystem>

#include "base/text.h"
#include "formats/elf/binary.h"

namespace unspool {

// Where the debug file with this build id would be, under each root.
inline std::vector<std::filesystem::path> places_by_build_id(Bytes build_id,
                                                             const DebugSearch& search) {
  std::vector<std::filesystem::path> places;
  if (const std::string id = to_hex(build_id); id.size() > 2) {
    for (const std::filesystem::path root : search.roots)
      places.push_back(root / ".build-id" / id.substr(0, 2) / (id.substr(2) + ".debug"));
  }
  return places;
}

}  // namespace unspool
