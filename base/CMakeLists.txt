unspool_layer(base LLVMSupport LLVMDemangle Threads::Threads)
target_include_directories(unspool_base SYSTEM PUBLIC
  ${LLVM_INCLUDE_DIRS} $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(unspool_base PUBLIC UNSPOOL_VERSION="${PROJECT_VERSION}")
