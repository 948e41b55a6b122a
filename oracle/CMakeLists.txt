# qemu loads the recorder, which uses nothing of unspool but a few headers.
file(GLOB recorder CONFIGURE_DEPENDS record/*.cpp)
add_library(unspool_recorder MODULE ${recorder} machine.cpp)
target_link_libraries(unspool_recorder PRIVATE ${CMAKE_DL_LIBS})
# A sanitizer's runtime cannot join a process that started without it.
target_compile_options(unspool_recorder PRIVATE -fno-sanitize=all)
target_link_options(unspool_recorder PRIVATE -fno-sanitize=all)

file(GLOB judge CONFIGURE_DEPENDS judge/*.cpp)
add_executable(unspool_oracle main.cpp machine.cpp run.cpp ${judge})
target_link_libraries(unspool_oracle PRIVATE unspool_compiler CLI11::CLI11)
target_link_options(unspool_oracle PRIVATE -no-pie)
target_compile_definitions(unspool_oracle PRIVATE
  UNSPOOL_PROGRAM="$<TARGET_FILE:unspool>"
  UNSPOOL_RECORDER="$<TARGET_FILE:unspool_recorder>")
add_dependencies(unspool_oracle unspool_recorder)
