unspool_layer(walker unspool_loader)

# The shipped layouts, as pairs of a name and a text.
file(GLOB layouts CONFIGURE_DEPENDS managed/*.layout)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layouts})
foreach(path IN LISTS layouts)
  cmake_path(GET path STEM name)
  file(READ "${path}" text)
  string(APPEND shipped "{\"${name}\", R\"text(${text})text\"},\n")
endforeach()
file(CONFIGURE OUTPUT managed/shipped.inc CONTENT "@shipped@" @ONLY)
target_include_directories(unspool_walker PRIVATE "${PROJECT_BINARY_DIR}")
