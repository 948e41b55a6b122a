cmake_minimum_required(VERSION 3.20)
project(twice ASM)
enable_testing()
add_library(twice SHARED twice.S)

find_package(unspool REQUIRED)
unspool_add_sidecar(twice)
unspool_add_check(twice)
