unspool_layer(report
  SOURCES checked_file.cpp findings_json.cpp findings_text.cpp
  USES unspool_compiler)
