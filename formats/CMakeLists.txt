unspool_layer(formats unspool_arch LLVMObject LLVMDebugInfoBTF LLVMDebugInfoDWARF unspool::libbpf
  unspool::libarchive unspool::libdeflate ZLIB::ZLIB)
