// Times the C library's opening and lookups beside libdw's. Takes a binary and its sidecar, and
// reads addresses from standard input.
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "bench/timing.h"
#include "runtime/unspool.h"

enum { MAX_ADDRESSES = 20000, DWARF_RBP = 6 };

static uint64_t addresses[MAX_ADDRESSES];
static size_t count;
static const char* binary;
static const char* sidecar;
static unspool_table* table;
static int descriptor = -1;
static Elf* elf;
static Dwarf_CFI* cfi;

static size_t reopen_with_unspool(void) {
  unspool_close(table);
  table = unspool_open(sidecar, NULL);
  if (!table) exit(2);
  return 1;
}

static size_t reopen_with_libdw(void) {
  dwarf_cfi_end(cfi);
  elf_end(elf);
  close(descriptor);
  descriptor = open(binary, O_RDONLY);
  elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
  cfi = dwarf_getcfi_elf(elf);
  if (!cfi) exit(2);
  return 1;
}

static size_t look_up_with_unspool(void) {
  unspool_rule rule;
  for (size_t i = 0; i < count; ++i) unspool_lookup(table, addresses[i], &rule);
  return count;
}

static size_t look_up_with_libdw(void) {
  for (size_t i = 0; i < count; ++i) {
    Dwarf_Frame* frame;
    if (dwarf_cfi_addrframe(cfi, addresses[i], &frame) != 0) continue;
    // What an unspool_rule holds: the CFA, the return address and the frame pointer.
    Dwarf_Op room[3], *ops;
    size_t length;
    dwarf_frame_cfa(frame, &ops, &length);
    dwarf_frame_register(frame, dwarf_frame_info(frame, NULL, NULL, NULL), room, &ops, &length);
    dwarf_frame_register(frame, DWARF_RBP, room, &ops, &length);
    free(frame);
  }
  return count;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  binary = argv[1];
  sidecar = argv[2];
  elf_version(EV_CURRENT);
  while (count < MAX_ADDRESSES && scanf("%" SCNx64, &addresses[count]) == 1) ++count;
  print_medians((contender[]){reopen_with_unspool, reopen_with_libdw}, 2, 5);
  print_medians((contender[]){look_up_with_unspool, look_up_with_libdw}, 2, 1);
}
