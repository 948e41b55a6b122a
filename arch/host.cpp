#include "arch/host.h"

#include <sys/utsname.h>

namespace unspool {
namespace {

utsname kernel_names() {
  utsname names{};
  uname(&names);
  return names;
}

}  // namespace

std::string running_kernel_release() { return kernel_names().release; }

const Arch& kernel_arch() {
  const utsname names = kernel_names();
  const Arch* arch = find_arch(names.machine);
  if (arch == nullptr) fail("the running kernel is for {}, which is not supported", names.machine);
  return *arch;
}

bool host_runs(const Arch& arch) {
  const Arch* kernel = find_arch(kernel_names().machine);
  return kernel != nullptr && (kernel == &arch || kernel->name == arch.compat_kernel);
}

}  // namespace unspool
