add_library(unspool_elf_builder STATIC elf_builder.cpp)
target_link_libraries(unspool_elf_builder PUBLIC unspool_arch)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/elf_builder\\.cpp$")
add_executable(unspool_fuzz ${sources} ../cli/address_parser.cpp)
target_link_libraries(unspool_fuzz PRIVATE unspool_elf_builder unspool_gate unspool_patcher unspool_walker)
target_link_options(unspool_fuzz PRIVATE -no-pie)
add_dependencies(unspool_fuzz unspool_bpf_corpus)

if(UNSPOOL_SANITIZERS MATCHES fuzzer)
  execute_process(
    COMMAND "${CMAKE_CXX_COMPILER}" "-print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a"
    OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_libraries(unspool_fuzz PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${libfuzzer}>")
else()
  # Other builds only replay seeds, so that the targets keep working.
  target_compile_options(unspool_fuzz PRIVATE -O0)
endif()
