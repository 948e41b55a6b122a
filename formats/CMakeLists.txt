unspool_layer(formats
  SOURCES binary.cpp cfi.cpp cfi_program.cpp dwarf_expression.cpp dwarf_pointer.cpp eh_frame_hdr.cpp
          elf.cpp elf_symbols.cpp exidx.cpp gopclntab.cpp lsda.cpp pieces.cpp
  USES unspool_arch LLVMObject)
