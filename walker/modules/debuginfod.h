// Files by build id, from the servers in DEBUGINFOD_URLS.
#pragma once

#include <string>

#include "base/bytes.h"

namespace unspool {

// Each returns a path in the client's cache, or nothing. Without DEBUGINFOD_URLS they do nothing.
std::string fetch_debug_file(Bytes build_id);
std::string fetch_binary(Bytes build_id);

// Why the servers that the user named cannot be asked, or empty.
std::string debuginfod_problem();

}  // namespace unspool
