unspool_layer(compiler unspool_emulator unspool_runtime)

# compiler_revision() is generated, in a file of its own, so a change recompiles only that.
set(patterns base arch formats emulator compiler runtime walker)
list(TRANSFORM patterns REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*")
file(GLOB_RECURSE sources RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS ${patterns})
list(FILTER sources INCLUDE REGEX "/[^./][^/]*\\.(c|cpp|h)$")
list(JOIN sources "\n" listing)
file(CONFIGURE OUTPUT revision-sources.txt CONTENT "@listing@\n" @ONLY)
list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/")
file(SHA256 "${CAPSTONE_INCLUDE_DIR}/capstone/capstone.h" capstone)
add_custom_command(OUTPUT revision.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" -DSOURCES=revision-sources.txt
          "-DLIBRARIES=${LLVM_VERSION} ${capstone}" -DOUTPUT=revision.cpp
          -P "${PROJECT_SOURCE_DIR}/cmake/Revision.cmake"
  DEPENDS ${sources} "${CMAKE_CURRENT_BINARY_DIR}/revision-sources.txt" ../cmake/Revision.cmake
  VERBATIM)
add_library(unspool_revision STATIC revision.cpp)
target_link_libraries(unspool_compiler PRIVATE unspool_revision)
