// The modules of every process in a recording or a core, and where their files are.
#pragma once

#include "formats/process/thread_state.h"
#include "walker/modules/module.h"

namespace unspool {

struct ModuleOptions {
  std::string executable;  // stands for the main program
  std::string sysroot;
  DebugSearch debug;
  TablePolicy tables;
  bool is_live = false;  // the processes are running, so /proc has even their deleted files
};

class Modules {
 public:
  explicit Modules(ModuleOptions options);
  Modules(const Modules&) = delete;

  const ModuleOptions& options() const { return options_; }

  // The one that `mapped` is a part of. Its file is looked for when a stack first needs it.
  Module& of(uint32_t pid, const Mapped& mapped, bool is_main_program = false);

  // A module whose file only the caller knows how to find.
  Module& custom(std::string_view path, std::string_view identity, const Module::Finder& finder);

  // Looks in each place that the file could be. One with another build id is never taken.
  File find_file(const std::string& path, Bytes build_id, const Arch& arch,
                 bool is_main_program = false) const;

  void warn(std::string message) { warnings_.push_back(std::move(message)); }

  // Adds to the store what was learnt, and returns what the user should be told.
  std::vector<std::string> finish() const;

 private:
  ModuleOptions options_;
  std::map<std::pair<std::string, std::string>, Module> files_;  // by path and identity
  std::map<uint32_t, Module> anonymous_;                         // by process
  std::vector<std::string> warnings_;
  mutable bool is_executable_used_ = false;
};

// perf keeps 20 bytes of a build id, and once padded shorter ones with zeros.
bool is_same_build(Bytes recorded, Bytes actual);

}  // namespace unspool
