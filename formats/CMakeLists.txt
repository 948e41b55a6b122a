unspool_layer(formats
  SOURCES binary.cpp bpf_object.cpp btf.cpp cfi.cpp cfi_program.cpp dwarf_expression.cpp dwarf_pointer.cpp eh_frame_hdr.cpp
          elf.cpp elf_symbols.cpp exidx.cpp gopclntab.cpp libbpf.cpp lsda.cpp pieces.cpp
          source_lines.cpp
  USES unspool_arch LLVMObject LLVMDebugInfoBTF LLVMDebugInfoDWARF "${LIBBPF_LIBRARY}" "${LIBELF_LIBRARY}" ZLIB::ZLIB)
