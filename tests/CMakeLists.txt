find_package(GTest REQUIRED)
find_library(UNICORN_LIBRARY unicorn REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(unspool_tests ${sources})
target_link_libraries(unspool_tests PRIVATE
  unspool_gate unspool_walker unspool_elf_builder GTest::gmock_main "${UNICORN_LIBRARY}")
target_link_options(unspool_tests PRIVATE -no-pie)
target_compile_definitions(unspool_tests PRIVATE
  UNSPOOL_PROGRAM="$<TARGET_FILE:unspool>"
  UNSPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  UNSPOOL_BUILD_DIR="${PROJECT_BINARY_DIR}"
  UNSPOOL_LLVM_TOOLS="${LLVM_TOOLS_BINARY_DIR}")
# The tests spend their time in other programs, so compiling them quickly matters more.
target_compile_options(unspool_tests PRIVATE -O0)
target_precompile_headers(unspool_tests PRIVATE <gmock/gmock.h> <llvm/Support/JSON.h> <fmt/format.h> <filesystem> <random>)
add_dependencies(unspool_tests unspool unspool_static unspool_self unspool_bpf_library unspool_fuzz unspool_oracle)
gtest_discover_tests(unspool_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
