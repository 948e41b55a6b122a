#include "self/sidecars.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstdlib>

#include "arch/arch.h"

namespace unspool::self {
namespace {

struct Given {
  uwt_table table;
  const Given* earlier;
};
constinit std::atomic<const Given*> latest;

void close_table(const void* bytes, size_t size) { munmap(const_cast<void*>(bytes), size); }

// Returns null, or what is wrong.
const char* open_table(const char* path, uwt_table& table) {
  const int file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return "cannot open the file";
  const int saved = errno;
  const size_t size = lseek(file, 0, SEEK_END);
  const void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  errno = saved;
  system_call(SYS_close, file);
  if (bytes == MAP_FAILED) return "not a sidecar: the file is empty, or cannot be mapped";
  const char* fault = uwt_open(&table, bytes, size);
  if (fault == nullptr && (table.header->flags & UWT_ID_IS_CONTENT_HASH) != 0)
    fault = "the sidecar's binary has no build id";
  if (fault == nullptr && table.header->machine != kThisArch.elf_machine)
    fault = "the sidecar is for another architecture";
  if (fault != nullptr) close_table(bytes, size);
  return fault;
}

}  // namespace

bool is_table_of(const uwt_table& table, const BuildId& id) {
  const uwt_section section = uwt_get_section(table.header, UWT_BUILD_ID);
  const Bytes own(pointer_to<uint8_t>(address_of(table.header) + section.offset),
                  std::min<size_t>(section.size, id.bytes.size()));
  return !own.empty() && std::ranges::equal(own, id.view());
}

const uwt_table* give_sidecar(const char* path, const char*& error) {
  auto* given = static_cast<Given*>(std::malloc(sizeof(Given)));
  error = given != nullptr ? open_table(path, given->table) : "out of memory";
  if (error != nullptr) {
    std::free(given);
    return nullptr;
  }
  given->earlier = latest;
  while (!latest.compare_exchange_weak(given->earlier, given)) {
  }
  return &given->table;
}

const uwt_table* find_given(const BuildId& id) {
  for (const Given* given = latest; given != nullptr; given = given->earlier) {
    if (is_table_of(given->table, id)) return &given->table;
  }
  return nullptr;
}

bool open_installed(const dl_find_object& object, const BuildId& id, uwt_table& table) {
  constexpr std::string_view kSuffix = ".uwt";
  std::array<char, 4096> path;
  if (id.size == 0 || !find_path(object, std::span(path).first(path.size() - kSuffix.size())))
    return false;
  *std::ranges::copy(kSuffix, path.data() + std::strlen(path.data())).out = '\0';
  if (open_table(path.data(), table) != nullptr) return false;
  if (is_table_of(table, id)) return true;
  close_table(table.header, table.header->size);
  return false;
}

}  // namespace unspool::self
