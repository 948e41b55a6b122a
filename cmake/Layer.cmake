add_compile_options(-Wall -Wextra -Wshadow -ffunction-sections -fdata-sections)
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
  target_link_libraries(unspool_${name} PUBLIC ${ARGN})
  # A trace of comparisons helps a fuzzer past the magic numbers of formats, and slows the rest.
  if(UNSPOOL_SANITIZERS MATCHES fuzzer AND NOT name MATCHES "formats|runtime")
    target_compile_options(unspool_${name} PRIVATE -fno-sanitize-coverage=trace-cmp,indirect-calls)
  endif()
endfunction()
