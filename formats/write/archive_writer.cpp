#include "formats/write/archive_writer.h"

#include <ar.h>
#include <llvm/ADT/StringRef.h>

#include <map>

#include "formats/write/byte_writer.h"

namespace unspool {
namespace {

// GNU's index is a count, that many offsets of members, and the symbols' names. The numbers are
// big-endian.
void update_index(std::span<uint8_t> index, unsigned size,
                  const std::map<uint64_t, uint64_t>& new_offsets) {
  const auto swapped = [&](uint64_t number) { return std::byteswap(number) >> (64 - 8 * size); };
  ByteReader in(index);
  for (uint64_t count = swapped(in.sized(size)); count > 0; --count) {
    const size_t field = in.offset();
    const auto moved = new_offsets.find(swapped(in.sized(size)));
    if (moved == new_offsets.end()) fail("damaged archive: its index names no member");
    if (low_bits(moved->second, 8 * size) != moved->second) fail("it would pass 4 GiB");
    overwrite(index, field, swapped(moved->second), size);
  }
}

}  // namespace

std::vector<uint8_t> replace_members(Bytes archive, std::span<const NewMember> members) {
  std::vector<uint8_t> result;
  ByteWriter out(result);
  ByteReader in(archive);
  out.bytes(in.bytes(SARMAG));
  std::map<uint64_t, uint64_t> new_offsets;
  size_t index_offset = 0;
  unsigned index_number_size = 0;
  while (!in.done()) {
    new_offsets[in.offset()] = out.offset();
    auto header = in.read<ar_hdr>();
    const llvm::StringRef name = llvm::StringRef(header.ar_name, sizeof header.ar_name).rtrim(' ');
    uint64_t size = 0;
    if (llvm::StringRef(header.ar_size, sizeof header.ar_size).rtrim(' ').getAsInteger(10, size))
      fail("damaged archive: a member has no size");
    Bytes kept = in.bytes(size);
    if (in.offset() % 2 != 0 && !in.done()) in.skip(1);
    if (name.starts_with("__.SYMDEF") || as_text(kept).starts_with("__.SYMDEF"))
      fail("its index is in BSD's format; patch the objects before archiving them");
    if (name == "/" || name == "/SYM64/") {
      index_offset = out.offset() + sizeof header;
      index_number_size = name == "/" ? 4 : 8;
    }

    Bytes contents;
    if (!members.empty() && members.front().old.end() == kept.end()) {
      kept = kept.first(kept.size() - members.front().old.size());  // BSD's long name, if any
      contents = members.front().contents;
      members = members.subspan(1);
      fmt::format_to_n(header.ar_size, sizeof header.ar_size, "{:<10}",
                       kept.size() + contents.size());
    }
    out.write(header);
    out.bytes(kept);
    out.bytes(contents);
    if (out.offset() % 2 != 0) out.u8('\n');
  }
  if (index_number_size != 0)
    update_index(std::span(result).subspan(index_offset), index_number_size, new_offsets);
  return result;
}

}  // namespace unspool
