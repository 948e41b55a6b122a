unspool_layer(formats unspool_arch LLVMObject LLVMDebugInfoBTF LLVMDebugInfoDWARF "${LIBBPF_LIBRARY}" "${LIBELF_LIBRARY}" ZLIB::ZLIB)
