include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(generated "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
find_program(GZIP gzip REQUIRED)
set(documents "${generated}/unspool.1.gz" "${generated}/unspool" "${generated}/changelog.gz")
add_custom_command(OUTPUT ${documents}
  COMMAND unspool manual man > "${generated}/unspool.1"
  COMMAND "${GZIP}" -9nf "${generated}/unspool.1"
  COMMAND unspool manual bash > "${generated}/unspool"
  COMMAND "${GZIP}" -9nc "${PROJECT_SOURCE_DIR}/CHANGELOG.md" > "${generated}/changelog.gz"
  DEPENDS unspool CHANGELOG.md)
add_custom_target(unspool_manual ALL DEPENDS ${documents})

# The package and the pkg-config file find everything from where they are, so a prefix can move.
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/unspool")
configure_package_config_file(cmake/unspool-config.cmake.in "${generated}/unspool-config.cmake"
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file("${generated}/unspool-config-version.cmake"
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
file(RELATIVE_PATH prefix_from_pkgconfig "/${CMAKE_INSTALL_LIBDIR}/pkgconfig" "/")
configure_file(cmake/unspool.pc.in "${generated}/unspool.pc" @ONLY)

set(bpf_dir "${CMAKE_INSTALL_DATADIR}/unspool/bpf")
configure_file(cmake/unspool-bpf.pc.in "${generated}/unspool-bpf.pc" @ONLY)
install(TARGETS unspool unspool_static unspool_shared unspool_bpf_library)
install(FILES runtime/unspool.h loader/c/unspool_bpf.h TYPE INCLUDE)
install(FILES "${UNSPOOL_BPF_OBJECT}" DESTINATION "${bpf_dir}")
install(FILES runtime/format.h runtime/lookup.h runtime/registers.h runtime/step.h
  DESTINATION "${bpf_dir}/runtime")
install(DIRECTORY runtime/bpf DESTINATION "${bpf_dir}/runtime")
install(FILES "${generated}/unspool.pc" "${generated}/unspool-bpf.pc"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES "${generated}/unspool-config.cmake" "${generated}/unspool-config-version.cmake"
  DESTINATION "${package_dir}")
install(FILES "${generated}/unspool.1.gz" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES "${generated}/unspool" DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES README.md "${generated}/changelog.gz" cmake/debian/copyright LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(FILES cmake/debian/lintian-overrides
  DESTINATION "${CMAKE_INSTALL_DATADIR}/lintian/overrides" RENAME unspool)

set(CPACK_GENERATOR DEB)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/cmake/debian/triggers")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PACKAGE_CONTACT "The unspool maintainers <unspool@example.org>" CACHE STRING
  "The Debian package's Maintainer; whoever distributes it should set this")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Turns DWARF CFI into compact tables, checks and repairs them with an\nemulator, and works out what they cost in eBPF.")
include(CPack)
