cmake_minimum_required(VERSION 3.25)
project(unspool VERSION 0.1.0 DESCRIPTION "Compiles, checks and budgets unwind tables" LANGUAGES C CXX)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(UNSPOOL_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=")

include(cmake/Dependencies.cmake)
include(cmake/Layer.cmake)

add_subdirectory(base)
add_subdirectory(arch)
add_subdirectory(runtime)
add_subdirectory(formats)
add_subdirectory(emulator)
add_subdirectory(compiler)
add_subdirectory(verifier)
add_subdirectory(report)
add_subdirectory(cli)

include(cmake/Install.cmake)

option(BUILD_TESTING "Build the tests" ON)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
