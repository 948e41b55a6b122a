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

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

}  // namespace unspool
