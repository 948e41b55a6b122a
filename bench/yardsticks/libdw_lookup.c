// Prints, with libdw, the rules that `unspool lookup` prints for each address on standard input.
// cc -O2 libdw_lookup.c -ldw -lelf
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_rule(const char* name, const Dwarf_Op* ops, size_t count) {
  printf(" %s=", name);
  for (size_t i = 0; i < count; ++i) printf("%x:%" PRId64, ops[i].atom, ops[i].number);
}

// Takes the file, and the DWARF number of its frame pointer.
int main(int argc, char** argv) {
  elf_version(EV_CURRENT);
  Elf* elf = argc == 3 ? elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL) : NULL;
  Dwarf_CFI* cfi = elf ? dwarf_getcfi_elf(elf) : NULL;
  if (!cfi) return 2;
  const int frame_pointer = atoi(argv[2]);
  for (char line[64]; fgets(line, sizeof line, stdin); putchar('\n')) {
    const Dwarf_Addr address = strtoull(line, NULL, 16);
    printf("%#" PRIx64, address);
    Dwarf_Frame* frame;
    if (dwarf_cfi_addrframe(cfi, address, &frame)) continue;
    Dwarf_Op room[3], *ops;
    size_t count;
    if (!dwarf_frame_cfa(frame, &ops, &count)) print_rule("cfa", ops, count);
    const int link = dwarf_frame_info(frame, NULL, NULL, NULL);
    if (!dwarf_frame_register(frame, link, room, &ops, &count)) print_rule("ra", ops, count);
    if (!dwarf_frame_register(frame, frame_pointer, room, &ops, &count))
      print_rule("fp", ops, count);
    free(frame);
  }
}
