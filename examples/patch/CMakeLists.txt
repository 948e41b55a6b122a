cmake_minimum_required(VERSION 3.20)
project(hop CXX ASM)
add_library(hop hop.S)
add_executable(main main.cpp)
target_link_libraries(main hop)

find_package(unspool REQUIRED)
unspool_patch(hop)
