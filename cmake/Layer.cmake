add_compile_options(-Wall -Wextra -Wshadow -ffunction-sections -fdata-sections)
include_directories("${PROJECT_SOURCE_DIR}")
if(UNSPOOL_SANITIZERS)
  add_compile_options(-O1 -fsanitize=${UNSPOOL_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${UNSPOOL_SANITIZERS})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

# unspool_layer(name SOURCES files... USES libraries...): the library for one folder.
function(unspool_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(unspool_${name} STATIC ${arg_SOURCES})
  target_link_libraries(unspool_${name} PUBLIC ${arg_USES})
endfunction()
