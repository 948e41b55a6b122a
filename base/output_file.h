// Every output takes this one path, so that one policy guards the user's files.
#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"

namespace unspool {

// What is being written, which decides what it may replace. A forgotten name, as in
// `--html *.so`, makes an output of somebody's library.
enum class Output : uint8_t {
  report,    // replaces no input, program, library, package, recording or sidecar
  sidecar,   // the same, but may replace a sidecar
  binary,    // replaces anything but an input
  in_place,  // replaces anything: an edited input, or an entry of a cache
};

// A regular file is written under another name, and takes the place of `path`, with its mode and
// owner, only on commit(). Links are followed. "-" is standard output; that, /dev/fd/N, a pipe and
// a terminal are written as the bytes come. Every method throws if it cannot do its part, so open
// an output before the work that fills it.
class OutputFile {
 public:
  // A new file gets the permissions `mode`, less the umask.
  explicit OutputFile(std::string path, Output kind = Output::report, unsigned mode = 0666);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  bool is_standard_output() const;

  void write(Bytes bytes);
  void commit();

 private:
  struct Destination;
  std::string context() const;

  std::string path_;
  std::unique_ptr<Destination> destination_;
};

// Opens, writes and commits.
void write_output(const std::string& path, Bytes contents, Output kind);

// Whether an output has gone to standard output, which then has no room for anything else.
bool standard_output_is_taken();

}  // namespace unspool
