// What a sidecar knows its binary by: the build id in a PT_NOTE segment, or else a hash of the
// file.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <string.h>

enum { UWT_FILE_HASH_SIZE = 16 };

bool uwt_hash_file(int descriptor, uint8_t* hash);

static inline size_t uwt_round_up(size_t size, size_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

// Returns its offset and sets `*id_size`, which is left alone if there is none.
static inline size_t uwt_find_build_id(const uint8_t* notes, size_t size, size_t p_align,
                                       size_t* id_size) {
  const size_t alignment = p_align == 8 ? 8 : 4;
  Elf32_Nhdr note;  // the same in 64-bit files
  for (size_t at = 0; at + sizeof note <= size;) {
    memcpy(&note, notes + at, sizeof note);
    if (note.n_namesz > size || note.n_descsz > size) break;
    const size_t contents = uwt_round_up(at + sizeof note + note.n_namesz, alignment);
    if (contents + note.n_descsz > size) break;
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
        memcmp(notes + at + sizeof note, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
      *id_size = note.n_descsz;
      return contents;
    }
    at = uwt_round_up(contents + note.n_descsz, alignment);
  }
  return 0;
}
