unspool_layer(base LLVMSupport LLVMDemangle Threads::Threads)
target_include_directories(unspool_base SYSTEM PUBLIC
  ${LLVM_INCLUDE_DIRS} $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
# format.cpp stands in for the library of the releases whose insides it knows.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  set_source_files_properties(format.cpp PROPERTIES HEADER_FILE_ONLY ON)
  target_link_libraries(unspool_base PUBLIC fmt::fmt)
  # What fmt 9 offers no other way to write, later releases deprecate.
  target_compile_definitions(unspool_base PUBLIC FMT_DEPRECATED_HEAVY_CORE FMT_DEPRECATED=)
endif()
target_compile_definitions(unspool_base PUBLIC UNSPOOL_VERSION="${PROJECT_VERSION}")

# In an archive, they would lose to the runtime's own defaults.
if(UNSPOOL_SANITIZERS MATCHES address)
  add_library(unspool_sanitizer_options OBJECT ../cmake/sanitizer_options.c)
  target_link_libraries(unspool_base INTERFACE $<TARGET_OBJECTS:unspool_sanitizer_options>)
  add_dependencies(unspool_base unspool_sanitizer_options)
endif()
