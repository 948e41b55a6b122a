unspool_layer(base LLVMSupport LLVMDemangle fmt::fmt-header-only Threads::Threads)
target_include_directories(unspool_base SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_compile_definitions(unspool_base PUBLIC UNSPOOL_VERSION="${PROJECT_VERSION}")
