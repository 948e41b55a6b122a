// What people ship: .deb, .rpm, .whl, .zip, .apk, .conda and tarballs.
#pragma once

#include "base/file.h"
#include "base/parallel.h"

namespace unspool {

// How much of a file's start classify_contents wants to see.
constexpr size_t kBytesToClassify = 512;

enum class Contents : uint8_t {
  code,  // ELF, a static library, or what a user may take for it, such as PE; reading it will tell
  package,  // or any compressed file, which may hold one
  other,
};

Contents classify_contents(std::string_view name, Bytes start);

struct MemberVisitor {
  FunctionRef<void(File)> code;
  FunctionRef<void(const std::string& member, const Error&)> damaged_package;
};

// Visits each member that is code, in order, also within packages that this one holds. Members are
// kept in memory, so their names never reach the file system. Throws if the package is damaged, or
// passes the limits on nesting and expansion.
void read_package(const File& package, const MemberVisitor& visitor);

}  // namespace unspool
