file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unspool ${sources})
target_link_libraries(unspool PRIVATE unspool_gate unspool_patcher unspool_walker CLI11::CLI11)
set_target_properties(unspool PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
# The disassemblers' tables hold many pointers, which a PIE would relocate at every start.
target_link_options(unspool PRIVATE -no-pie ${UNSPOOL_STATIC_CXX} -Wl,--gc-sections,--as-needed)
