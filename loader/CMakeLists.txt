add_subdirectory(c)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX describe_abis)
add_library(unspool_loader STATIC ${sources} $<TARGET_OBJECTS:unspool_maps>)
target_link_libraries(unspool_loader PUBLIC unspool_compiler)
add_dependencies(unspool_loader unspool_bpf)
set_source_files_properties(deployment.cpp PROPERTIES
  OBJECT_DEPENDS "${UNSPOOL_BPF_OBJECT};${UNSPOOL_BPF_STARTER}"
  COMPILE_DEFINITIONS
    "UNSPOOL_BPF_OBJECT=\"${UNSPOOL_BPF_OBJECT}\";UNSPOOL_BPF_STARTER=\"${UNSPOOL_BPF_STARTER}\"")
