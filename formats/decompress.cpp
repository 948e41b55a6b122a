#include "formats/decompress.h"

#include <archive.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <vector>

namespace unspool {
namespace {

constexpr const char* kGzipMagic = "\x1f\x8b";

[[noreturn]] void refuse_size(uint64_t limit) { fail("it expands to more than {} bytes", limit); }

// Several streams may be joined, and padding may follow them.
void gunzip(Bytes rest, uint64_t limit, FunctionRef<void(Bytes)> sink) {
  constexpr int kWindowWithGzipHeader = MAX_WBITS + 16;
  constexpr size_t kPieceSize = 1 << 16;
  z_stream stream{};
  if (inflateInit2(&stream, kWindowWithGzipHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, inflateEnd);
  std::vector<uint8_t> piece(kPieceSize);
  for (uint64_t total = 0; as_text(rest).starts_with(kGzipMagic); inflateReset(&stream)) {
    for (int status = Z_OK; status != Z_STREAM_END;) {
      stream.next_in = const_cast<uint8_t*>(rest.data());
      stream.avail_in = std::min<size_t>(rest.size(), UINT32_MAX);
      stream.next_out = piece.data();
      stream.avail_out = piece.size();
      status = inflate(&stream, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END)
        fail("cannot decompress it: {}", stream.msg != nullptr ? stream.msg : "it is cut short");
      rest = rest.subspan(stream.next_in - rest.data());
      const Bytes contents(piece.data(), stream.next_out);
      total += contents.size();
      if (total > limit) refuse_size(limit);
      if (!contents.empty()) sink(contents);
    }
  }
}

}  // namespace

bool is_compressed(Bytes start) {
  constexpr std::array kMagics{"\x28\xb5\x2f\xfd", "\3757zXZ", "\x04\x22\x4d\x18", kGzipMagic};
  return std::ranges::any_of(kMagics,
                             [&](const char* magic) { return as_text(start).starts_with(magic); });
}

void decompress(Bytes compressed, uint64_t limit, FunctionRef<void(Bytes)> sink) {
  if (as_text(compressed).starts_with(kGzipMagic)) return gunzip(compressed, limit, sink);
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(),
                                                                      archive_read_free);
  const auto check = [&](int result) {
    if (result >= ARCHIVE_OK) return;
    const char* cause = archive_error_string(reader.get());
    fail("cannot decompress it: {}", cause != nullptr ? cause : "it is damaged");
  };
  for (const auto support : {archive_read_support_filter_zstd, archive_read_support_filter_xz,
                             archive_read_support_filter_lz4, archive_read_support_format_raw})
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
    if (total > limit) refuse_size(limit);
    sink({static_cast<const uint8_t*>(piece), size});
  }
}

void verify_gzip(Bytes file, uint64_t limit) {
  gunzip(file, limit, [](Bytes /*contents*/) {});
}

}  // namespace unspool
