// Decodes the .text of an x86-64 ELF file with Capstone, operands included, on one thread, and
// does nothing with the result.
// cc -O2 capstone_sweep.c -lcapstone -lelf
#include <capstone/capstone.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>

int main(int argc, char** argv) {
  elf_version(EV_CURRENT);
  Elf* elf = argc == 2 ? elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL) : NULL;
  size_t names, count = 0;
  csh decoder;
  if (!elf || elf_getshdrstrndx(elf, &names) || cs_open(CS_ARCH_X86, CS_MODE_64, &decoder))
    return 2;
  cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
  cs_insn* instruction = cs_malloc(decoder);

  for (Elf_Scn* section = NULL; (section = elf_nextscn(elf, section));) {
    GElf_Shdr header;
    gelf_getshdr(section, &header);
    if (strcmp(elf_strptr(elf, names, header.sh_name), ".text")) continue;
    const uint8_t* code = elf_getdata(section, NULL)->d_buf;
    uint64_t address = header.sh_addr;
    for (size_t left = header.sh_size; left;) {
      if (cs_disasm_iter(decoder, &code, &left, &address, instruction))
        count++;
      else
        code++, left--, address++;
    }
  }
  printf("%zu instructions\n", count);
}
