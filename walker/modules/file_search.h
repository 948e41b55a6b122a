// Where the file of a module may be, and which of those is taken.
#pragma once

#include "formats/elf/binary.h"
#include "walker/modules/identity.h"

namespace unspool {

struct SearchOptions {
  std::vector<std::string> executables{};  // each stands for the module that it suits
  std::string sysroot{};
  std::string folder{};  // of the core or the recording
  bool asks_debuginfod = false;
  bool is_live = false;  // the processes ran just now, on this machine
};

struct WantedFile {
  std::string path;
  Identity identity{};
  bool is_main_program = false;
  std::vector<std::string> live_paths{};  // under /proc, to be tried first
};

struct FoundFile {
  File file;
  std::string doubt{};  // why it may be the wrong one, or empty
};

class FileSearch {
 public:
  // Throws if a file or folder that the user named is not there.
  explicit FileSearch(SearchOptions options);

  // Throws, with the first refusal, if no place has it.
  FoundFile find(const WantedFile& wanted, const Arch& arch);

  // The first --exe that is a program, or empty.
  std::string main_program() const;

  // `path` under the sysroot or beside the input, if it is there and not where it says.
  std::string locate(const std::string& path) const;

  std::vector<std::string> unused_executables() const;

 private:
  struct Executable {
    std::unique_ptr<ElfFile> elf;
    bool is_used = false;
  };

  // Unlike a file that is merely at the right path, one that the user named may be a copy.
  struct Candidate {
    std::string path;
    bool is_named = false;
    bool is_guess = false;  // only its file name is right
  };

  std::vector<Candidate> executables_for(const WantedFile& wanted) const;
  std::vector<Candidate> candidates(const WantedFile& wanted, const Arch& arch) const;
  FoundFile open(const Candidate& candidate, const WantedFile& wanted, const Arch& arch) const;

  SearchOptions options_;
  std::vector<Executable> executables_;
};

// The folder in which `perf record` and `perf archive` keep their copies of one build.
std::string in_build_id_cache(Bytes build_id);

}  // namespace unspool
