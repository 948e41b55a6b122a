cmake_minimum_required(VERSION 3.20)
project(each C ASM)
enable_testing()
add_library(each OBJECT each.S)

find_package(unspool REQUIRED)
unspool_add_check(each --fail-on no-cfi)
