# libunspool-bpf.a, which is plain C and needs only libbpf. docs/ebpf.md shows how to cross-compile it.
set(abis "${CMAKE_CURRENT_BINARY_DIR}/abis.inc")
add_executable(unspool_describe_abis ../describe_abis.cpp ../process_record.cpp)
target_link_libraries(unspool_describe_abis PRIVATE unspool_arch)
add_custom_command(OUTPUT "${abis}" COMMAND unspool_describe_abis > "${abis}"
  DEPENDS unspool_describe_abis)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(unspool_maps OBJECT ${sources} "${abis}")
target_include_directories(unspool_maps PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(unspool_maps PRIVATE unspool::libbpf)
set_target_properties(unspool_maps PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(unspool_bpf_library STATIC
  $<TARGET_OBJECTS:unspool_maps> $<TARGET_OBJECTS:unspool_runtime>)
set_target_properties(unspool_bpf_library PROPERTIES OUTPUT_NAME unspool-bpf LINKER_LANGUAGE C)
