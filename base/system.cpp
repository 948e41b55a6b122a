#include "base/system.h"

#include <sys/resource.h>
#include <unistd.h>

#include <system_error>

#include "base/error.h"

namespace unspool {

void check_system_call(int64_t result, std::string_view action) {
  if (result < 0) fail("cannot {}: {}", action, std::generic_category().message(errno));
}

void allow_many_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

File copy_of(const File& mapped) {
  const size_t size = mapped.bytes.size();
  const std::shared_ptr<uint8_t> copy(static_cast<uint8_t*>(::operator new(size)),
                                      [](void* bytes) { ::operator delete(bytes); });
  for (size_t done = 0; done < size;) {
    const ssize_t count = pread(mapped.descriptor, copy.get() + done, size - done, done);
    check_system_call(count, "read it");
    if (count == 0) fail("it was overwritten while it was read");
    done += count;
  }
  return {mapped.path, {copy.get(), size}, copy};
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

}  // namespace unspool
