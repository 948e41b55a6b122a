unspool_layer(report unspool_compiler)

file(READ page.html page)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
target_include_directories(unspool_report PRIVATE "${PROJECT_BINARY_DIR}")
