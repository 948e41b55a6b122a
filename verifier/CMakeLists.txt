unspool_layer(verifier
  SOURCES budget.cpp deployment.cpp frame_cost.cpp interpreter.cpp peer_budget.cpp profile.cpp
          simulation.cpp synthetic_stack.cpp
          model/calls.cpp model/checkpoints.cpp model/comparison.cpp model/control_flow.cpp
          model/covering.cpp model/helpers.cpp model/kernel.cpp model/load.cpp model/memory.cpp
          model/path.cpp model/registers.cpp model/scalar.cpp
  USES unspool_compiler)
add_dependencies(unspool_verifier unspool_bpf)
set_source_files_properties(deployment.cpp PROPERTIES
  OBJECT_DEPENDS "${UNSPOOL_BPF_OBJECT}"
  COMPILE_DEFINITIONS UNSPOOL_BPF_OBJECT="${UNSPOOL_BPF_OBJECT}")
