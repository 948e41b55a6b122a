// The names of one process's generated code, from its jitdump file or else its perf map.
#pragma once

#include "formats/process/perf_map.h"

namespace unspool {

class JitDump;

// Reads nothing until it has to.
class JitNames {
 public:
  // The map need not exist.
  explicit JitNames(std::string map_path);
  ~JitNames();

  void set_history(std::vector<PerfMap::Growth> history) { history_ = std::move(history); }

  // `shares_clock` says that the times of samples are by the dump's clock.
  void add_dump(std::string path, bool shares_clock);

  struct Name {
    std::string_view text;  // empty if there is none
    std::optional<Address> start;
    Range lifetime;  // the times at which the answer is the same
  };
  Name find(Address address, uint64_t time);

  // Why a file could not be read, or empty.
  const std::string& problem() const { return problem_; }

 private:
  void read_files();

  std::string map_path_;  // each is empty once it has been read
  std::string dump_path_;
  bool shares_clock_ = false;
  std::vector<PerfMap::Growth> history_;  // of the map
  std::optional<PerfMap> map_;
  std::vector<std::unique_ptr<JitDump>> dumps_;  // names point into them, so none is replaced
  std::string problem_;
};

}  // namespace unspool
