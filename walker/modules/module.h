// Something that processes map as code: a binary, a page of the kernel's, or a JIT's memory.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <functional>

#include "formats/process/perf_map.h"
#include "walker/tables/lazy_table.h"
#include "walker/stack.h"
#include "walker/modules/file_search.h"

namespace unspool {

class Module;
struct Layout;

// Whether a stated row is used without examining its function. See walker/walk/check_queue.h.
enum class Trust : uint8_t { unknown, vouched, doubted };

// A place, and what the walker has learnt of it.
struct Site {
  Place place;
  Module* module = nullptr;
  Address row_address = 0;  // just before a return address, or else the address itself
  Trust trust = Trust::unknown;
  std::optional<Address> entry{};   // the start of its FDE
  std::optional<Address> called{};  // by the instruction before, if that is a direct call; or zero
  const Symbol* symbol = nullptr;
  Bytes code{};  // from the address on, if the file is at hand
  const SignalTrampoline* trampoline = nullptr;
  std::array<std::optional<Rule>, 2> rules{};  // by Tracking
  const Layout* classified_by = nullptr;
  uint32_t code_classes = 0;
  uwt_status end_without_rule = UWT_NO_MODULE;  // how a stack ends that cannot step from here

  // The frame that is here at the run-time address `pc`, and that `rule` leaves.
  Frame frame(uint64_t pc, const Rule& rule) const;
};

// Reads nothing until it has to.
class Module {
 public:
  // Finds the binary for a process of this architecture. Throws, with the cause, if it cannot.
  using Finder = std::function<FoundFile(const Arch&)>;

  Module(std::string path, Finder finder, const TablePolicy& policy, const DebugSearch& debug);

  // Anonymous memory. `names` is the path of a perf map, which need not exist.
  explicit Module(std::string names) : names_path_(std::move(names)) {}

  const std::string& path() const { return path_; }
  bool is_anonymous() const { return path_.empty(); }
  bool is_from_kernel() const { return path_.starts_with('['); }

  // Null if the binary is not at hand, or is for another architecture.
  const ElfFile* elf(const Arch& arch);
  const Binary* binary(const Arch& arch);
  LazyTable* table(const Arch& arch);

  // `offset` is in the file, or for anonymous memory, the address itself.
  Site& site(const Arch& arch, uint64_t offset, bool after_call);

  std::optional<Address> find_symbol(const Arch& arch, std::string_view name);

  // The size of the stretch around `address` that no entry describes, or zero.
  uint64_t undescribed_size(Address address) const;

  // What some stack had to do without, or to take on trust, and why.
  std::vector<std::string> problems() const;

  void save() const;

 private:
  void name_from_symbols(Site& site);
  void name_from_perf_map(Site& site);

  std::string path_;
  Finder finder_;
  const TablePolicy* policy_ = nullptr;
  const DebugSearch* debug_ = nullptr;
  std::string names_path_;
  std::vector<const Arch*> tried_;
  std::string problem_;
  std::string doubt_;

  std::unique_ptr<ElfFile> elf_;
  std::unique_ptr<Binary> binary_;
  std::unique_ptr<LazyTable> table_;
  std::optional<PerfMap> perf_map_;

  llvm::DenseMap<uint64_t, Site*> site_index_;
  std::deque<Site> sites_;
  std::unordered_map<const Symbol*, std::string> demangled_;
  std::map<std::string, std::optional<Address>, std::less<>> found_symbols_;
};

inline uint64_t file_offset_of(const ElfFile& elf, const Segment& segment) {
  return segment.bytes.data() - elf.file().bytes.data();
}

// The signal trampoline that `code` starts with, or null.
const SignalTrampoline* find_trampoline(const Arch& arch, Bytes code);

}  // namespace unspool
