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

// How much the user wants a member, as far as its name tells.
enum class Interest : uint8_t { none, some, named };
using InterestIn = FunctionRef<Interest(const std::string& member)>;

struct MemberVisitor {
  FunctionRef<void(File)> code;
  FunctionRef<void(const std::string& member, const Error&)> damaged_package;

  // A file with several names is visited under the one that has its contents, and again under
  // another if that is of more interest.
  InterestIn interest_in;
};

// Visits each member that is code, in order, also within packages that this one holds. Members are
// kept in memory, so their names never reach the file system. Throws if the package is damaged, or
// passes the limits on nesting and expansion.
void read_package(const File& package, const MemberVisitor& visitor);

}  // namespace unspool
