// An eBPF object in the running kernel.
#pragma once

#include <span>
#include <vector>

#include "arch/host.h"
#include "base/system.h"
#include "formats/bpf/libbpf.h"

namespace unspool {

// Why this process may not load eBPF programs, or empty if it may.
std::string missing_bpf_privileges();

// What the running kernel's verifier made of a program.
struct LoadReport {
  bool loaded;
  uint32_t processed;
  std::string complaint;  // if it refused
};

class KernelObject {
 public:
  explicit KernelObject(Bytes object_file) : object_(open_with_libbpf(object_file)) {}

  bpf_object* get() const { return object_.get(); }

  // Throws if there is none of that name. A map can be changed until the object is loaded.
  bpf_map* map(const char* name) const;

  // Creates the maps and loads one program. Throws if it does not get as far as the verifier.
  LoadReport load(const std::string& program);

  // The rest need a loaded program.
  int program_descriptor() const { return bpf_program__fd(program_); }

  // The values of an array map, for as long as this object lives.
  std::span<uint8_t> share(const char* map_name);

  // Runs a raw_tp program once, on this thread.
  void run() const;

 private:
  LibbpfObject object_;
  bpf_program* program_ = nullptr;
  std::vector<std::shared_ptr<void>> shared_;
};

// For libbpf's results: throws, saying what could not be done, if one is negative.
void check_bpf(int result, std::string_view action);

}  // namespace unspool
