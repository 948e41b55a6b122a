# cmake -DROOT=... -DSOURCES=FILE -DLIBRARIES=TEXT -DOUTPUT=FILE -P Revision.cmake
# Writes a source file that holds a hash of LIBRARIES, and of the files that SOURCES lists.
file(STRINGS "${SOURCES}" sources)
set(facts "${LIBRARIES}")
foreach(source IN LISTS sources)
  file(SHA256 "${ROOT}/${source}" hash)
  string(APPEND facts " ${source} ${hash}")
endforeach()
string(SHA256 hash "${facts}")
string(SUBSTRING "${hash}" 0 16 revision)
file(WRITE "${OUTPUT}" "#include \"compiler/revision.h\"

uint64_t unspool::compiler_revision() { return 0x${revision}; }
")
