unspool_layer(report
  SOURCES baseline.cpp breakpad.cpp checked_file.cpp difference.cpp findings_json.cpp
          findings_text.cpp html.cpp sarif.cpp
  USES unspool_compiler)

file(READ page.html page)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
target_include_directories(unspool_report PRIVATE "${PROJECT_BINARY_DIR}")
