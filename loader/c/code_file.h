// The code that a running process has mapped, and the ELF files behind it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// A line of /proc/PID/maps.
struct uwt_mapped {
  uint64_t start;
  uint64_t end;
  uint64_t file_offset;
  uint32_t major;
  uint32_t minor;
  uint64_t inode;
  const char* path;  // within the line
};

// `line` has no newline. False unless it is of code.
bool uwt_parse_mapped(const char* line, struct uwt_mapped* mapped);

// Returns a descriptor, or -1 with errno. The vDSO is copied into a file.
int uwt_open_mapped(uint32_t pid, const struct uwt_mapped* mapped);

#define UWT_LONGEST_ID 64

// What a sidecar knows its binary by.
struct uwt_identity {
  uint8_t bytes[UWT_LONGEST_ID];
  uint8_t size;
  bool is_hash;  // of the file, which has no build id
  uint8_t word_size;
  uint16_t machine;
};

// Also finds how far above its link-time addresses the file was loaded. Returns null, or what is
// wrong.
const char* uwt_identify(int file, const struct uwt_mapped* mapped, struct uwt_identity* identity,
                         uint64_t* bias);

#ifdef __cplusplus
}
#endif
