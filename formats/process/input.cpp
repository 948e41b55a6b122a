#include "formats/process/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "formats/decompress.h"
#include "formats/elf/elf_file.h"
#include "formats/process/perf_data.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;

// Well above any machine's memory. Most of a large core is zeros, which take no room here.
constexpr uint64_t kLargestCore = uint64_t{4} << 40;
constexpr size_t kReadSize = 1 << 16;

bool is_known(Bytes start) {
  return has_elf_magic(start) || as_text(start).starts_with(perf::kMagic);
}

class Spool {
 public:
  Spool() : file_(std::tmpfile(), std::fclose) {
    check_system_call(file_ ? 0 : -1, "make a temporary file");
  }

  bool empty() const { return size_ == 0; }

  void add(Bytes bytes) {
    const bool is_hole = std::ranges::count(bytes, 0) == std::ssize(bytes);
    for (size_t done = 0; !is_hole && done < bytes.size();) {
      const ssize_t count = pwrite(descriptor(), &bytes[done], bytes.size() - done, size_ + done);
      check_system_call(count, "write a temporary file");
      done += count;
    }
    size_ += bytes.size();
  }

  // The time of the original is evidence of which binaries it can have had.
  File finish(const std::string& path, int original) const {
    check_system_call(ftruncate(descriptor(), size_), "write a temporary file");
    struct stat status{};
    if (fstat(original, &status) == 0 && S_ISREG(status.st_mode))
      futimens(descriptor(), std::array{status.st_atim, status.st_mtim}.data());
    File file = map_file(fmt::format("/proc/self/fd/{}", descriptor()));
    file.path = path;
    return file;
  }

 private:
  int descriptor() const { return fileno(file_.get()); }

  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  off_t size_ = 0;
};

// Fills `buffer`, unless the input ends first.
Bytes read_from(int descriptor, std::span<uint8_t> buffer) {
  size_t size = 0;
  for (ssize_t count = 1; count != 0 && size < buffer.size(); size += count) {
    count = read(descriptor, &buffer[size], buffer.size() - size);
    check_system_call(count, "read it");
  }
  return buffer.first(size);
}

ProcessInput read_stream(const std::string& path, Descriptor stream) {
  std::vector<uint8_t> buffer(kReadSize);
  Bytes piece = read_from(stream.get(), std::span(buffer).first(perf::kPipeHeaderSize));
  if (perf::is_pipe_header(piece)) return {{}, std::move(stream)};
  if (!is_known(piece) && !is_compressed(piece)) fail("not a perf recording or an ELF core");
  Spool spool;
  for (; !piece.empty(); piece = read_from(stream.get(), buffer)) spool.add(piece);
  return {spool.finish(path, stream.get())};
}

File decompressed(const File& file) {
  Spool spool;
  decompress(file.bytes, kLargestCore, [&](Bytes piece) {
    if (spool.empty() && !is_known(piece))
      fail("it is compressed, but holds no perf recording or ELF core");
    spool.add(piece);
  });
  return spool.finish(file.path, file.descriptor);
}

ProcessInput open_as_it_is(const std::string& path) {
  std::error_code ignored;
  if (path == "-") return read_stream(path, Descriptor(dup(STDIN_FILENO)));
  if (fs::is_fifo(path, ignored)) {
    Descriptor stream(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    check_system_call(stream.get(), "open it");
    return read_stream(path, std::move(stream));
  }
  const std::string inside = path + "/data";
  return {map_file(fs::is_regular_file(inside, ignored) ? inside : path)};
}

}  // namespace

ProcessInput open_process_input(const std::string& path) {
  ProcessInput input = open_as_it_is(path);
  if (is_compressed(input.file.bytes)) input.file = decompressed(input.file);
  return input;
}

}  // namespace unspool
