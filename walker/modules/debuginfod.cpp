// elfutils' client does the work, with its cache and its settings. It is loaded only when wanted,
// since it brings a web client and TLS, which take longer to load than a small core to unwind.
#include "walker/modules/debuginfod.h"

#include <dlfcn.h>

#include <memory>

#include "base/system.h"

namespace unspool {
namespace {

constexpr const char* kLibrary = "libdebuginfod.so.1";

bool is_wanted() {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  return servers != nullptr && *servers != '\0';
}

template <class Function>
Function* from_library(const char* name) {
  static void* const library = dlopen(kLibrary, RTLD_NOW);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}

std::string fetch(const char* query, Bytes build_id) {
  if (!is_wanted() || build_id.empty() || !debuginfod_problem().empty()) return "";
  const std::unique_ptr<void, void (*)(void*)> client(from_library<void*()>("debuginfod_begin")(),
                                                      from_library<void(void*)>("debuginfod_end"));
  if (!client) return "";
  char* path = nullptr;
  const Descriptor file(from_library<int(void*, const uint8_t*, int, char**)>(query)(
      client.get(), build_id.data(), static_cast<int>(build_id.size()), &path));
  if (file.get() < 0) return "";
  const std::unique_ptr<char, decltype(&free)> owned(path, free);
  return path;
}

}  // namespace

std::string fetch_debug_file(Bytes build_id) {
  return fetch("debuginfod_find_debuginfo", build_id);
}

std::string fetch_binary(Bytes build_id) { return fetch("debuginfod_find_executable", build_id); }

std::string debuginfod_problem() {
  if (!is_wanted() || from_library<void*()>("debuginfod_begin") != nullptr) return "";
  return fmt::format("DEBUGINFOD_URLS is set, but {} is not installed", kLibrary);
}

}  // namespace unspool
