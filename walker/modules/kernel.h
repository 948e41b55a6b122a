// Names for the kernel's frames. The kernel walks its own stack, so only the names are missing.
#pragma once

#include <future>
#include <unordered_map>

#include "formats/process/kallsyms.h"
#include "formats/process/perf_data.h"
#include "walker/stack.h"

namespace unspool {

class KernelNames {
 public:
  // `path` is that of a copy of /proc/kallsyms, or empty to look for one. Throws if it has no
  // symbols.
  explicit KernelNames(const std::string& path);

  // Starts to read the symbols of the kernel that `recording` is from, which may take the running
  // kernel a tenth of a second. An empty description stands for the running kernel.
  void prepare(const perf::Description& recording);
  void relocate(const perf::KernelPlaced& placed) {
    anchor_ = {std::string(placed.symbol), placed.address};
  }

  // Appends the frames of a chain of 64-bit addresses, innermost first.
  void add_frames(Bytes chain, std::vector<Frame>& frames);

  // Why frames were left without names, or empty.
  std::string problem() const;

 private:
  std::optional<Kallsyms::Symbol> symbol_at(Address address);
  const Place& place_at(uint64_t pc, bool after_call);

  std::future<Kallsyms> reading_;
  std::optional<Kallsyms> symbols_;
  bool has_newer_list_ = false;             // the running kernel, than `symbols_`
  std::optional<Kallsyms> replaced_;        // places have their names from it
  std::pair<std::string, Address> anchor_;  // a symbol, and where the recording had it
  std::optional<uint64_t> shift_;           // from the recording's addresses to those of the list
  std::array<std::unordered_map<uint64_t, Place>, 2> places_;  // by after_call, and then by PC
};

}  // namespace unspool
