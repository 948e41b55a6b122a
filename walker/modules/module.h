// Something that processes map as code: a binary, a page of the kernel's, or a JIT's memory.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <functional>

#include "walker/modules/file_search.h"
#include "walker/modules/jit_names.h"
#include "walker/modules/symbolizer.h"
#include "walker/stack.h"
#include "walker/tables/lazy_table.h"

namespace unspool {

class Module;
struct Layout;

// Whether a stated row is used without examining its function. See walker/walk/check_queue.h. A
// suspected one is used for now, while its function is being examined.
enum class Trust : uint8_t { unknown, vouched, suspected, doubted };

struct ModuleOptions {
  SearchOptions search;
  DebugSearch debug;
  TablePolicy tables;
  Detail detail{};
};

// A place, and what the walker has learnt of it.
struct Site {
  Place place;  // without its source, until frame() is called
  Module* module = nullptr;
  uint64_t offset = 0;             // as Module::site() was given it
  Address row_address = 0;         // just before a return address, or else the address itself
  Range lifetime = kEveryAddress;  // in time; generated code may be replaced
  Trust trust = Trust::unknown;
  std::optional<Address> entry{};  // the start of its FDE
  const Symbol* symbol = nullptr;
  const SignalTrampoline* trampoline = nullptr;
  std::unique_ptr<GoInstruction> go{};
  uwt_status end_without_rule = UWT_NO_MODULE;  // how a stack ends that cannot step from here
  std::array<std::optional<Rule>, 2> rules{};   // by Tracking
  const Layout* classified_by = nullptr;
  uint32_t code_classes = 0;

  // The frame that is here at the run-time address `pc`, and that `rule` leaves.
  Frame frame(uint64_t pc, const Rule& rule = {});

  // For a return address: whether a call could come before it, as far as can be seen, and where
  // that call goes if it is direct, or else zero.
  bool follows_call(const Arch& arch, std::optional<Mode> mode = {});
  Address callee(const Arch& arch);

  bool is_in_entry_function(const Arch& arch) const;  // where the system starts a program

  // What those three have worked out.
  bool has_source = false;
  std::array<std::optional<bool>, 2> is_after_call{};  // by Mode
  std::optional<Address> called{};
};

// Reads nothing until it has to.
class Module {
 public:
  // Finds the binary for a process of this architecture. Throws, with the cause, if it cannot.
  using Finder = std::function<FoundFile(const Arch&)>;

  Module(std::string path, Finder finder, const ModuleOptions& options);

  // Anonymous memory. `perf_map` need not exist.
  explicit Module(std::string perf_map) : jit_names_(std::in_place, std::move(perf_map)) {}
  JitNames& jit_names() { return *jit_names_; }

  const std::string& path() const { return path_; }
  bool is_anonymous() const { return path_.empty(); }
  bool is_from_kernel() const { return path_.starts_with('['); }

  // Null if the binary is not at hand, or is for another architecture.
  const ElfFile* elf(const Arch& arch);
  const Binary* binary(const Arch& arch);
  LazyTable* table(const Arch& arch);

  // `offset` is in the file, or for anonymous memory, the address itself.
  Site& site(const Arch& arch, uint64_t offset, bool after_call, uint64_t time = 0);
  void add_source(Site& site);

  std::optional<Address> find_symbol(const Arch& arch, std::string_view name);

  // The size of the stretch around `address` that no entry describes, or zero.
  uint64_t undescribed_size(Address address) const;

  // What some stack had to do without, or to take on trust, and why.
  std::vector<std::string> problems() const;

  void rest_if_idle();  // see LazyTable
  void save() const;

 private:
  void describe(Site& site, Address address, bool after_call);
  void name(Site& site);

  std::string path_;
  Finder finder_;
  const ModuleOptions* options_ = nullptr;
  std::vector<const Arch*> tried_;
  std::string problem_;
  std::string doubt_;
  std::vector<std::string> lost_sources_;

  std::unique_ptr<ElfFile> elf_;
  std::unique_ptr<Binary> binary_;
  std::unique_ptr<LazyTable> table_;
  std::unique_ptr<Symbolizer> symbolizer_;
  std::optional<JitNames> jit_names_;

  llvm::DenseMap<uint64_t, Site*> site_index_;
  std::deque<Site> sites_;
  std::map<std::string, std::optional<Address>, std::less<>> found_symbols_;
};

inline uint64_t file_offset_of(const ElfFile& elf, const Segment& segment) {
  return segment.bytes.data() - elf.file().bytes.data();
}

}  // namespace unspool
