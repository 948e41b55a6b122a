unspool_layer(report unspool_fix unspool_verifier unspool_walker)

foreach(name check/page.html check/page.css check/page.js stacks/flame_graph.svg
             stacks/flame_graph.js)
  file(READ ${name} text)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"text(@text@)text\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name})
endforeach()
target_include_directories(unspool_report PRIVATE "${PROJECT_BINARY_DIR}")
