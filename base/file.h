#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"

namespace unspool {

// "libfoo.so", or "foo.deb(usr/lib/libfoo.so)" for a member of a package.
inline std::string name_of_input(const std::string& path, const std::string& member) {
  return member.empty() ? path : path + "(" + member + ")";
}

// The read-only contents of a file. Copies share them.
struct File {
  std::string path;
  Bytes bytes;
  std::shared_ptr<const void> owner;
  int descriptor = -1;   // open for as long as `owner` lives, if the bytes are a file's
  std::string member{};  // its name in the package at `path`, if it came out of one

  std::string name() const { return name_of_input(path, member); }

  // Gives the contents of `part`, through `buffer` if they are in a file. To glance at a few bytes
  // of every page, copying them all is quicker than mapping and unmapping the pages.
  Bytes fetch(Bytes part, std::span<uint8_t> buffer) const;
};

// Errors give the cause; the caller, who may have more context, names the file.
File map_file(const std::string& path);

// No output may replace an input, under any of its names. Every file that is mapped is one.
void note_input(const std::string& path);
bool is_input(const std::string& path);

// `path` ends up with all of `contents` or stays as it was, even if the process is killed. It
// replaces whatever is there, so an output that the user names goes through OutputFile.
void write_atomically(const std::string& path, Bytes contents);

}  // namespace unspool
