// Visits every CFI row of an ELF file with libdw, on one thread, and builds nothing.
// cc -O2 libdw_rows.c -ldw -lelf
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  elf_version(EV_CURRENT);
  Elf* elf = argc == 2 ? elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL) : NULL;
  Dwarf_CFI* cfi = elf ? dwarf_getcfi_elf(elf) : NULL;
  size_t names, rows = 0;
  if (!cfi || elf_getshdrstrndx(elf, &names)) return 2;

  for (Elf_Scn* section = NULL; (section = elf_nextscn(elf, section));) {
    GElf_Shdr header;
    gelf_getshdr(section, &header);
    if (strcmp(elf_strptr(elf, names, header.sh_name), ".eh_frame_hdr")) continue;
    // Version, encodings, .eh_frame pointer, count, then (start, FDE) pairs: the usual layout.
    const int* words = elf_getdata(section, NULL)->d_buf;
    for (int i = 0; i < words[2]; i++) {
      Dwarf_Addr pc = header.sh_addr + words[3 + 2 * i];
      Dwarf_Addr next = i + 1 < words[2] ? header.sh_addr + words[5 + 2 * i] : pc + 1;
      for (Dwarf_Frame* frame; pc < next && !dwarf_cfi_addrframe(cfi, pc, &frame); rows++) {
        dwarf_frame_info(frame, NULL, &pc, NULL);
        free(frame);
      }
    }
  }
  printf("%zu rows\n", rows);
}
