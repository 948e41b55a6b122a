unspool_layer(runtime)
get_target_property(sources unspool_runtime SOURCES)
unspool_c_library(unspool_static STATIC unspool ${sources})
unspool_c_library(unspool_shared SHARED unspool ${sources})
set_target_properties(unspool_static unspool_shared PROPERTIES C_VISIBILITY_PRESET hidden
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# Opening a table runs over every entry.
set_source_files_properties(open.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
# A signal handler must not be the first to need the dynamic linker.
target_link_options(unspool_shared PRIVATE -Wl,-z,now)

# unspool_bpf_object(output source flags...)
function(unspool_bpf_object output source)
  if(CMAKE_COMPILE_WARNING_AS_ERROR)
    set(werror -Werror)
  endif()
  add_custom_command(OUTPUT "${output}"
    COMMAND "${UNSPOOL_CLANG}" --target=bpf -mcpu=v3 -O2 -g -ffreestanding -Wall ${werror}
            "-I${PROJECT_SOURCE_DIR}" -idirafter "/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}"
            -idirafter "${LIBBPF_INCLUDE_DIR}"
            "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" -fdebug-compilation-dir=. ${ARGN}
            -MD -MF "${output}.d" -c "${source}" -o "${output}"
    DEPENDS "${source}" DEPFILE "${output}.d" VERBATIM)
endfunction()

set(UNSPOOL_BPF_OBJECT "${PROJECT_BINARY_DIR}/unwinder.bpf.o" CACHE INTERNAL "")
unspool_bpf_object("${UNSPOOL_BPF_OBJECT}" "${CMAKE_CURRENT_SOURCE_DIR}/bpf/unwinder.bpf.c")
set(UNSPOOL_BPF_STARTER "${CMAKE_CURRENT_BINARY_DIR}/starter.bpf.o" CACHE INTERNAL "")
unspool_bpf_object("${UNSPOOL_BPF_STARTER}" "${CMAKE_CURRENT_SOURCE_DIR}/bpf/starter.bpf.c")
add_custom_target(unspool_bpf DEPENDS "${UNSPOOL_BPF_OBJECT}" "${UNSPOOL_BPF_STARTER}")
