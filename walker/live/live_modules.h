// The modules of running processes. Unlike those of a recording, they change, and they are freed.
#pragma once

#include <unordered_set>

#include "walker/live/reader.h"
#include "walker/modules/modules.h"

namespace unspool {

class LiveModules {
 public:
  // Is told of a module just before its sites and its tables go.
  using Forget = std::function<void(Module&)>;

  // `modules` gives the options, and takes the warnings.
  LiveModules(Modules& modules, Forget forget);

  // For a mapping of code. Null if it is not of a file or of generated code.
  Module* module_of(const Change& change);
  void add_jit_dump(uint32_t pid, const ReachablePath& dump);
  void end_program(uint32_t pid) { generated_.erase(pid); }
  JitNames* latest_names(uint32_t pid);  // null if it has no generated code

  // Notes that a stack has gone through it. False if its file was overwritten, so that the stack
  // has to be walked again after refresh().
  bool vouch_for(Module& module, const Arch& arch);

  // Reopens those whose files have changed. Returns how many bytes of names have to be read again.
  uint64_t refresh();

  // Frees those that nobody has mapped for a while, but for the few that were mapped last.
  // Returns how many of them had been in a stack.
  size_t sweep(const std::unordered_set<const Module*>& mapped, uint64_t time);
  void finish();

 private:
  struct Entry {
    std::optional<Module> module{};  // is reopened in place, since address spaces point to it
    std::shared_ptr<MappedFile> file{};
    std::shared_ptr<WatchedMap> perf_map{};
    std::optional<ReachablePath> dump{};
    std::array<Stamp, 2> stamps{};  // of those two, when the module was opened
    WallTime born{};                // its process
    const Arch* arch = nullptr;     // once a stack has gone through it
    uint64_t last_mapped = 0;
  };

  Entry& add(std::unique_ptr<Entry> entry);
  Entry& generated_code_of(uint32_t pid);
  void open(Entry& entry);
  void close(Entry& entry);
  void reopen(Entry& entry) {
    close(entry);
    open(entry);
  }
  static std::array<Stamp, 2> stamps_of(const Entry& entry);
  static bool is_overwritten(Entry& entry);

  Modules& modules_;
  ModuleOptions options_;
  Forget forget_;
  std::unordered_map<const Module*, std::unique_ptr<Entry>> entries_;
  std::unordered_map<const MappedFile*, Entry*> files_;
  std::unordered_map<uint32_t, Entry*> generated_;  // by process
  std::set<std::string> warnings_;
};

}  // namespace unspool
