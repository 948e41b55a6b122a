add_compile_options(-Wall -Wextra -Wshadow -ffunction-sections -fdata-sections)
# gcc 13 and later suspect every loop over a view that a function returns.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
endif()
# What LLVM 19 offers no other way to write, later releases deprecate.
if(LLVM_VERSION_MAJOR GREATER 19)
  add_compile_options(-Wno-deprecated-declarations)
endif()
include_directories("${PROJECT_SOURCE_DIR}")
if(UNSPOOL_SANITIZERS)
  add_compile_options(-O1 -fsanitize=${UNSPOOL_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${UNSPOOL_SANITIZERS})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

# unspool_layer(name libraries...): the library of every source under one folder.
function(unspool_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.cpp)
  list(FILTER sources EXCLUDE REGEX "\\.bpf\\.c$")
  add_library(unspool_${name} STATIC ${sources})
  if(NOT UNSPOOL_STATIC_LLVM)
    list(TRANSFORM ARGN REPLACE "^LLVM.+" LLVM)
  endif()
  target_link_libraries(unspool_${name} PUBLIC ${ARGN})
  # A trace of comparisons helps a fuzzer past the magic numbers of formats, and slows the rest.
  if(UNSPOOL_SANITIZERS MATCHES fuzzer AND NOT name MATCHES "formats|runtime")
    target_compile_options(unspool_${name} PRIVATE -fno-sanitize-coverage=trace-cmp,indirect-calls)
  endif()
endfunction()

# unspool_c_library(target type name sources...): a library to install. Others link it without a
# sanitizer's runtime, so the program has its own build of the same sources.
function(unspool_c_library target type name)
  add_library(${target} ${type} ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endfunction()
