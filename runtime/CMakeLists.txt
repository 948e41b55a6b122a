unspool_layer(runtime SOURCES open.c table.c)

# unspool_bpf_object(output source flags...)
function(unspool_bpf_object output source)
  add_custom_command(OUTPUT "${output}"
    COMMAND "${UNSPOOL_CLANG}" --target=bpf -mcpu=v3 -O2 -g -ffreestanding -Wall -Werror
            "-I${PROJECT_SOURCE_DIR}" -idirafter "/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}"
            "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" -fdebug-compilation-dir=. ${ARGN}
            -MD -MF "${output}.d" -c "${source}" -o "${output}"
    DEPENDS "${source}" DEPFILE "${output}.d" VERBATIM)
endfunction()

set(UNSPOOL_BPF_OBJECT "${PROJECT_BINARY_DIR}/unwinder.bpf.o" CACHE INTERNAL "")
unspool_bpf_object("${UNSPOOL_BPF_OBJECT}" "${CMAKE_CURRENT_SOURCE_DIR}/bpf/unwinder.bpf.c")
add_custom_target(unspool_bpf DEPENDS "${UNSPOOL_BPF_OBJECT}")
