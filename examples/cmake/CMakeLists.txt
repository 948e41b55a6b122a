cmake_minimum_required(VERSION 3.20)
project(twice C ASM)
enable_testing()
add_library(twice SHARED twice.S)
set_target_properties(twice PROPERTIES LINKER_LANGUAGE C)

find_package(unspool REQUIRED)
unspool_add_sidecar(twice)
unspool_add_check(twice)
