include(CheckCSourceCompiles)
include(CheckLinkerFlag)

# Debian installs each LLVM release side by side, and its default may be too old.
find_package(LLVM REQUIRED CONFIG
  HINTS /usr/lib/llvm-19 /usr/lib/llvm-20 /usr/lib/llvm-21 /usr/lib/llvm-22)
if(LLVM_VERSION_MAJOR LESS 19)
  set(found "${LLVM_VERSION}")
  unset(LLVM_DIR CACHE)
  message(FATAL_ERROR "Found LLVM ${found}, but 19 or later is needed. Run scripts/install-deps, "
                      "or set LLVM_DIR.")
endif()

# Shared libraries take longer to load than a small file takes to compile, so each library is
# linked statically if the system has it that way.
set(has_static_llvm OFF)
if(TARGET LLVMObject AND TARGET LLVMX86Disassembler)
  set(has_static_llvm ON)
endif()
option(UNSPOOL_STATIC_LLVM "Link LLVM's components, and not its shared library" ${has_static_llvm})

check_linker_flag(CXX -static-libstdc++ UNSPOOL_HAS_STATIC_CXX)
if(UNSPOOL_HAS_STATIC_CXX AND UNSPOOL_STATIC_LLVM)
  set(UNSPOOL_STATIC_CXX -static-libstdc++)
endif()

# unspool_import(name library header libraries...): the target unspool::name. The first prefix that
# has the library in either form wins, and its header is taken from the same prefix.
function(unspool_import name library header)
  string(TOUPPER ${name} prefix)
  find_library(${prefix}_LIBRARY NAMES lib${library}.a ${library} NAMES_PER_DIR REQUIRED)
  cmake_path(GET ${prefix}_LIBRARY PARENT_PATH directory)
  find_path(${prefix}_INCLUDE_DIR ${header} HINTS "${directory}/../include" REQUIRED)
  add_library(unspool::${name} UNKNOWN IMPORTED)
  set_target_properties(unspool::${name} PROPERTIES
    IMPORTED_LOCATION "${${prefix}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES "${ARGN}")
endfunction()

# Takes the shared form of unspool::name if the program `source` does not link with the static one.
function(unspool_share_unless_it_links name library source)
  string(TOUPPER ${name} prefix)
  set(CMAKE_REQUIRED_LIBRARIES unspool::${name})
  check_c_source_compiles("${source}" UNSPOOL_${prefix}_LINKS)
  if(NOT UNSPOOL_${prefix}_LINKS)
    find_library(${prefix}_SHARED_LIBRARY lib${library}.so REQUIRED)
    set_target_properties(unspool::${name} PROPERTIES
      IMPORTED_LOCATION "${${prefix}_SHARED_LIBRARY}")
  endif()
endfunction()

find_package(ZLIB REQUIRED)
unspool_import(capstone capstone capstone/capstone.h)
unspool_import(libdeflate deflate libdeflate.h)
unspool_import(libzstd zstd zstd.h)
unspool_import(libelf elf libelf.h ZLIB::ZLIB unspool::libzstd)

# Debian 13's libelf.a needs symbols that no library has.
unspool_share_unless_it_links(libelf elf "#include <libelf.h>
  int main(void) { return elf_end(elf_begin(0, ELF_C_READ, 0)); }")
unspool_import(libbpf bpf bpf/libbpf.h unspool::libelf)

# Only its readers are linked, so most of what it was built with drops out.
find_package(PkgConfig REQUIRED)
pkg_check_modules(ARCHIVE_PACKAGE REQUIRED libarchive)
unspool_import(libarchive archive archive.h)
if(LIBARCHIVE_LIBRARY MATCHES "\\.a$")
  list(REMOVE_ITEM ARCHIVE_PACKAGE_STATIC_LIBRARIES archive z m dl pthread)
  # Debian's policy wants no private copy of bzip2, and the shared one needs only libc.
  find_library(ARCHIVE_SHARED_BZ2 bz2)
  set(ARCHIVE_NEEDS_bz2 "${ARCHIVE_SHARED_BZ2}")
  foreach(name IN LISTS ARCHIVE_PACKAGE_STATIC_LIBRARIES)
    find_library(ARCHIVE_NEEDS_${name} NAMES lib${name}.a ${name} NAMES_PER_DIR)
    if(ARCHIVE_NEEDS_${name})
      target_link_libraries(unspool::libarchive INTERFACE "${ARCHIVE_NEEDS_${name}}")
    endif()
  endforeach()
  target_link_libraries(unspool::libarchive INTERFACE ZLIB::ZLIB)
  # Debian's libarchive-dev does not bring the compressors that its static library needs.
  unspool_share_unless_it_links(libarchive archive "#include <archive.h>
    int main(void) {
      struct archive* reader = archive_read_new();
      return archive_read_support_filter_all(reader) + archive_read_support_format_zip(reader);
    }")
endif()

find_package(fmt 9 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
include_directories(SYSTEM "${XXHASH_INCLUDE_DIR}")
find_program(UNSPOOL_CLANG NAMES clang clang-${LLVM_VERSION_MAJOR} clang-19
  HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)
