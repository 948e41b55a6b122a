// The public library: opening the sidecar of a binary that this process has loaded.
//
// A sidecar of an earlier build is well formed, and gives stacks that look right and are not. Each
// sidecar holds its binary's build id, or a hash of the file if that has none.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for struct dl_phdr_info
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/loaded.h"
#include "runtime/unspool.h"

struct identity {
  const void* bytes;
  size_t size;  // zero if there is none
};

static struct identity build_id_of(const struct dl_phdr_info* binary) {
  struct identity found = {NULL, 0};
  for (size_t index = 0; index < binary->dlpi_phnum && found.size == 0; ++index) {
    const ElfW(Phdr)* segment = &binary->dlpi_phdr[index];
    if (segment->p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
    const uint8_t* notes = (const uint8_t*)(binary->dlpi_addr + segment->p_vaddr);
    found.bytes = notes + uwt_find_build_id(notes, segment->p_memsz, segment->p_align, &found.size);
  }
  return found;
}

bool uwt_hash_file(int descriptor, uint8_t* hash) {
  struct stat status;
  const size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
  void* bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (bytes == MAP_FAILED) return false;
  XXH128_canonicalFromHash((XXH128_canonical_t*)hash, XXH3_128bits(bytes, size));
  munmap(bytes, size);
  return true;
}

static bool hash_file(const char* path, uint8_t* hash) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  const bool is_hashed = uwt_hash_file(descriptor, hash);
  close(descriptor);
  return is_hashed;
}

// Returns null, or why the table is not that binary's.
static const char* find_mismatch(const unspool_table* table, const struct dl_phdr_info* binary) {
  struct identity actual = build_id_of(binary);
  uint8_t hash[UWT_FILE_HASH_SIZE];
  if (actual.size == 0) {
    const bool is_program = binary->dlpi_name == NULL || binary->dlpi_name[0] == '\0';
    if (!hash_file(is_program ? "/proc/self/exe" : binary->dlpi_name, hash))
      return "the binary has no build id, and its file cannot be read";
    actual = (struct identity){hash, sizeof hash};
  }
  size_t size;
  const uint8_t* expected = unspool_build_id(table, &size);
  if (size == actual.size && memcmp(expected, actual.bytes, size) == 0) return NULL;
  return "the sidecar was made from another build of the binary";
}

unspool_table* unspool_open_loaded(const char* path, const struct dl_phdr_info* binary,
                                   const char** error) {
  unspool_table* table = unspool_open(path, error);
  const char* mismatch = table ? find_mismatch(table, binary) : NULL;
  if (!mismatch) return table;
  unspool_close(table);
  if (error) *error = mismatch;
  return NULL;
}
