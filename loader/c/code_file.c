#define _GNU_SOURCE           // NOLINT(bugprone-reserved-identifier): for memfd_create()
#define _FILE_OFFSET_BITS 64  // NOLINT(bugprone-reserved-identifier)
#include "loader/c/code_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/loaded.h"

// "START-END r-xp OFFSET MAJOR:MINOR INODE PATH"
bool uwt_parse_mapped(const char* line, struct uwt_mapped* mapped) {
  char access[5];
  int length = 0;
  const int fields =
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): they all fit
      sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %" SCNx32 ":%" SCNx32 " %" SCNu64 " %n",
             &mapped->start, &mapped->end, access, &mapped->file_offset, &mapped->major,
             &mapped->minor, &mapped->inode, &length);
  mapped->path = line + length;
  // The kernel's own page of system calls is in every process, and in no perf event.
  return fields == 7 && strchr(access, 'x') && strcmp(mapped->path, "[vsyscall]") != 0;
}

static bool read_at(int file, uint64_t offset, void* buffer, size_t size) {
  return pread(file, buffer, size, (off_t)offset) == (ssize_t)size;
}

static int copy_memory(uint32_t pid, const struct uwt_mapped* mapped) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%u/mem", pid);
  const int memory = open(path, O_RDONLY | O_CLOEXEC);
  if (memory < 0) return -1;
  int copy = memfd_create("vdso", MFD_CLOEXEC);
  char page[4096];
  for (uint64_t at = mapped->start; copy >= 0 && at < mapped->end; at += sizeof page) {
    if (read_at(memory, at, page, sizeof page) && write(copy, page, sizeof page) == sizeof page)
      continue;
    close(copy);
    copy = -1;
  }
  close(memory);
  return copy;
}

// To open a device is to use it.
static int open_regular(const char* path) {
  struct stat status;
  if (stat(path, &status) != 0) return -1;
  errno = ENOEXEC;
  return S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

// The first way finds even a deleted file, but needs CAP_SYS_ADMIN.
int uwt_open_mapped(uint32_t pid, const struct uwt_mapped* mapped) {
  if (strcmp(mapped->path, "[vdso]") == 0) return copy_memory(pid, mapped);
  char path[PATH_MAX + 64];
  snprintf(path, sizeof path, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapped->start,
           mapped->end);
  const int file = open_regular(path);
  if (file >= 0) return file;
  snprintf(path, sizeof path, "/proc/%u/root%s", pid, mapped->path);
  return open_regular(path);
}

// These two give a 32-bit file's headers in the 64-bit form.
static bool read_header(int file, Elf64_Ehdr* header) {
  if (!read_at(file, 0, header, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
    return false;
  if (header->e_ident[EI_CLASS] == ELFCLASS64) return true;
  Elf32_Ehdr narrow;
  memcpy(&narrow, header, sizeof narrow);
  header->e_phoff = narrow.e_phoff;
  header->e_phnum = narrow.e_phnum;
  return true;
}

static bool read_segment(int file, const Elf64_Ehdr* header, unsigned index, Elf64_Phdr* segment) {
  if (header->e_ident[EI_CLASS] == ELFCLASS64)
    return read_at(file, header->e_phoff + index * sizeof *segment, segment, sizeof *segment);
  Elf32_Phdr narrow;
  if (!read_at(file, header->e_phoff + index * sizeof narrow, &narrow, sizeof narrow)) return false;
  *segment = (Elf64_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                          narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
  return true;
}

static void read_build_id(int file, const Elf64_Phdr* segment, struct uwt_identity* identity) {
  enum { MOST_BYTES = 1 << 20 };
  const size_t size = segment->p_filesz < MOST_BYTES ? segment->p_filesz : MOST_BYTES;
  uint8_t* notes = malloc(size);
  if (notes && read_at(file, segment->p_offset, notes, size)) {
    size_t id_size = 0;
    const size_t offset = uwt_find_build_id(notes, size, segment->p_align, &id_size);
    identity->size = id_size < UWT_LONGEST_ID ? id_size : UWT_LONGEST_ID;
    memcpy(identity->bytes, notes + offset, identity->size);
  }
  free(notes);
}

const char* uwt_identify(int file, const struct uwt_mapped* mapped, struct uwt_identity* identity,
                         uint64_t* bias) {
  Elf64_Ehdr header;
  if (!read_header(file, &header)) return "not an ELF file";
  *identity = (struct uwt_identity){.word_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4,
                                    .machine = header.e_machine};
  bool is_loaded = false;
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment;
    if (!read_segment(file, &header, index, &segment)) return "its program headers are cut short";
    if (segment.p_type == PT_NOTE && identity->size == 0) read_build_id(file, &segment, identity);
    if (is_loaded || segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    is_loaded = segment.p_offset < mapped->file_offset + (mapped->end - mapped->start) &&
                mapped->file_offset < segment.p_offset + segment.p_filesz;
    *bias = mapped->start - mapped->file_offset + segment.p_offset - segment.p_vaddr;
  }
  if (!is_loaded) return "what is mapped of it is not its code";
  if (identity->size > 0) return NULL;
  identity->is_hash = true;
  identity->size = UWT_FILE_HASH_SIZE;
  return uwt_hash_file(file, identity->bytes) ? NULL : "it has no build id, and cannot be read";
}
