# libunspool-self.a, which needs only libc. For another architecture, configure this folder alone,
# with that toolchain and with UNSPOOL_BUILD set to a build of unspool for the build machine.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  include("${UNSPOOL_BUILD}/self/build-machine.cmake")
  project(unspool-self VERSION ${version} LANGUAGES C CXX)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
else()
  set(archs "${CMAKE_CURRENT_BINARY_DIR}/archs.inc")
  add_executable(unspool_describe_archs describe_archs.cpp ../compiler/opcode.cpp)
  target_link_libraries(unspool_describe_archs PRIVATE unspool_arch unspool_runtime)
  add_custom_command(OUTPUT "${archs}" COMMAND unspool_describe_archs > "${archs}"
    DEPENDS unspool_describe_archs)
  get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
  set(headers ${LLVM_INCLUDE_DIRS} ${fmt_headers} ${XXHASH_INCLUDE_DIR})
  file(CONFIGURE OUTPUT build-machine.cmake @ONLY CONTENT
    "set(version @PROJECT_VERSION@)\nset(archs \"@archs@\")\nset(headers \"@headers@\")\n")
endif()

cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH root)
cmake_path(GET archs PARENT_PATH generated)
set(shared
  compiler/opcode.cpp formats/unwind/cfi_parser.cpp formats/unwind/cfi_program.cpp
  formats/unwind/dwarf_expression.cpp formats/unwind/dwarf_pointer.cpp
  formats/unwind/exidx_program.cpp)
list(TRANSFORM shared PREPEND "${root}/")
file(GLOB runtime CONFIGURE_DEPENDS "${root}/runtime/*.c")
set_source_files_properties(${runtime} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(unspool_self STATIC ${shared} ${runtime} "${archs}"
  api.cpp cache.cpp ending.cpp image.cpp load_count.cpp memory.cpp modules.cpp rules.cpp
  sidecars.cpp walk.cpp)
set_target_properties(unspool_self PROPERTIES OUTPUT_NAME unspool-self CXX_STANDARD 23
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
target_include_directories(unspool_self BEFORE PRIVATE
  stand_ins "${root}" "${root}/runtime" "${generated}")
# Only constants and templates come from these, and they must not hide the target's own headers.
list(REMOVE_DUPLICATES headers)
list(TRANSFORM headers PREPEND -idirafter)
# A signal handler must not be the first to need the dynamic linker, or anything in libstdc++.
target_compile_options(unspool_self PRIVATE ${headers} -O2 -fno-plt -fno-sanitize=all
  -fasynchronous-unwind-tables -ffunction-sections -fdata-sections -U_GLIBCXX_ASSERTIONS
  $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -Wno-psabi -Wno-narrowing>
  # A vector load waits for the narrower stores before it.
  $<$<COMPILE_LANGUAGE:CXX>:-fno-tree-slp-vectorize>
  # Elsewhere than in a system header, clang refuses `try` even in a template that nothing uses.
  $<$<COMPILE_LANG_AND_ID:CXX,Clang>:--system-header-prefix=base/>)
target_compile_definitions(unspool_self PRIVATE NDEBUG LLVM_DISABLE_ABI_BREAKING_CHECKS_ENFORCING=1)

include(GNUInstallDirs)
file(RELATIVE_PATH prefix_from_pkgconfig "/${CMAKE_INSTALL_LIBDIR}/pkgconfig" "/")
configure_file(../cmake/unspool-self.pc.in unspool-self.pc @ONLY)
install(TARGETS unspool_self)
install(FILES unspool_self.h ../runtime/unspool.h TYPE INCLUDE)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/unspool-self.pc"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
