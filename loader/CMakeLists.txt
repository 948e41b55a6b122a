unspool_layer(loader unspool_compiler)
add_dependencies(unspool_loader unspool_bpf)
set_source_files_properties(deployment.cpp PROPERTIES
  OBJECT_DEPENDS "${UNSPOOL_BPF_OBJECT}"
  COMPILE_DEFINITIONS UNSPOOL_BPF_OBJECT="${UNSPOOL_BPF_OBJECT}")
