# libunspool-bpf.a, which is plain C and needs only libbpf. docs/ebpf.md shows how to cross-compile it.
set(abis "${CMAKE_CURRENT_BINARY_DIR}/abis.inc")
add_executable(unspool_describe_abis ../describe_abis.cpp ../process_record.cpp)
target_link_libraries(unspool_describe_abis PRIVATE unspool_arch)
add_custom_command(OUTPUT "${abis}" COMMAND unspool_describe_abis > "${abis}"
  DEPENDS unspool_describe_abis)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(unspool_maps OBJECT ${sources} "${abis}")
unspool_c_library(unspool_bpf_library STATIC unspool-bpf ${sources} $<TARGET_OBJECTS:unspool_static>)
add_dependencies(unspool_bpf_library unspool_maps)
foreach(target unspool_maps unspool_bpf_library)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(${target} PRIVATE unspool::libbpf)
endforeach()
