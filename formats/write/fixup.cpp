#include "formats/write/fixup.h"

#include "formats/write/byte_writer.h"

namespace unspool {

uint64_t checked_distance(uint64_t distance, unsigned size, unsigned word_size) {
  if (size < word_size && sign_extend(distance, size * 8) != static_cast<int64_t>(distance))
    fail("its code is too far from the new tables for a pointer of {} bytes", size);
  return distance;
}

void Table::resolve(Address address, unsigned word_size) {
  for (const Fixup& fixup : fixups) {
    uint64_t value = fixup.target - fixup.from;
    if (fixup.kind == Fixup::Kind::relative)
      value = checked_distance(fixup.target - (address + fixup.field), fixup.size, word_size);
    overwrite(bytes, fixup.field, value, fixup.size);
  }
}

}  // namespace unspool
