# Debian installs each LLVM release side by side, and its default is too old.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "Found LLVM ${LLVM_VERSION}, but 19 is needed. Run scripts/install-deps, "
                      "or set LLVM_DIR.")
endif()

# Shared libraries would take longer to load than a small file takes to compile.
find_library(CAPSTONE_LIBRARY libcapstone.a REQUIRED)
find_library(LIBBPF_LIBRARY libbpf.a REQUIRED)
find_library(LIBELF_LIBRARY libelf.a REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_program(UNSPOOL_CLANG clang HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)
