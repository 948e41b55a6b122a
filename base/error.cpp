#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace unspool {

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

void fail_with_errno() { throw Error(std::generic_category().message(errno)); }

}  // namespace unspool
