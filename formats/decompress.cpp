#include "formats/decompress.h"

#include <archive.h>

#include <algorithm>
#include <array>

namespace unspool {

bool is_compressed(Bytes start) {
  constexpr std::array kMagics{"\x28\xb5\x2f\xfd", "\3757zXZ", "\x04\x22\x4d\x18", "\x1f\x8b"};
  return std::ranges::any_of(kMagics,
                             [&](const char* magic) { return as_text(start).starts_with(magic); });
}

void decompress(Bytes compressed, uint64_t limit, FunctionRef<void(Bytes)> sink) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(),
                                                                      archive_read_free);
  const auto check = [&](int result) {
    if (result >= ARCHIVE_OK) return;
    const char* cause = archive_error_string(reader.get());
    fail("cannot decompress it: {}", cause != nullptr ? cause : "it is damaged");
  };
  for (const auto support : {archive_read_support_filter_zstd, archive_read_support_filter_xz,
                             archive_read_support_filter_lz4, archive_read_support_filter_gzip,
                             archive_read_support_format_raw})
    support(reader.get());
  archive_entry* entry = nullptr;
  check(archive_read_open_memory(reader.get(), compressed.data(), compressed.size()));
  check(archive_read_next_header(reader.get(), &entry));
  for (uint64_t total = 0;;) {
    const void* piece = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int result = archive_read_data_block(reader.get(), &piece, &size, &offset);
    check(result);
    if (result == ARCHIVE_EOF) return;
    total += size;
    if (total > limit) fail("it expands to more than {} bytes", limit);
    sink({static_cast<const uint8_t*>(piece), size});
  }
}

}  // namespace unspool
