// The modules of every process in a recording or a core.
#pragma once

#include <set>

#include "walker/modules/module.h"

namespace unspool {

// Whether a mapping of this name is of memory that is no binary's, as a JIT's is.
bool is_anonymous(std::string_view path);

// `identity` has what `mapped` does not say.
WantedFile file_of(const Mapped& mapped, Identity identity);

class Modules {
 public:
  explicit Modules(ModuleOptions options);
  Modules(const Modules&) = delete;

  const ModuleOptions& options() const { return options_; }
  FileSearch& search() { return search_; }

  // The one that `mapped` is a part of. Its file is looked for when a stack first needs it.
  // `identity` has what `mapped` does not say.
  Module& of(uint32_t pid, const Mapped& mapped, Identity identity = {},
             bool is_main_program = false);

  // That of all a process's generated code.
  Module& anonymous(uint32_t pid);

  // A module whose file only the caller knows how to find. `version` tells apart those of one path.
  Module& custom(std::string_view path, std::string_view version, const Module::Finder& finder);

  void warn(std::string message) { warnings_.push_back(std::move(message)); }

  // To be called often, when no function is under examination. Each module's analysers take half a
  // megabyte, and a build runs thousands of programs, so this frees those that are out of use.
  void rest_idle_modules();

  // Adds to the store what was learnt, and returns what the user should be told.
  std::vector<std::string> finish() const;

 private:
  std::string version_of(const WantedFile& wanted);

  ModuleOptions options_;
  FileSearch search_;
  std::map<std::pair<std::string, std::string>, Module> files_;  // by path and version
  std::map<uint32_t, Module> anonymous_;                         // by process
  std::map<Inode, std::optional<WallTime>> writes_;              // the last that each has had
  std::vector<std::string> warnings_;
  size_t chances_to_rest_ = 0;
};

}  // namespace unspool
