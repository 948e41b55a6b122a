#include "loader/kernel_object.h"

#include <bpf/bpf.h>
#include <llvm/ADT/StringExtras.h>
#include <sys/mman.h>
#include <unistd.h>

namespace unspool {
namespace {

// The log holds the verifier's complaint, if it has one, and then its statistics.
std::optional<LoadReport> read_log(llvm::StringRef log, bool loaded) {
  LoadReport report{loaded, 0, ""};
  for (llvm::StringRef line : llvm::split(log, '\n')) {
    if (line.consume_front("processed ") && !line.consumeInteger(10, report.processed))
      return report;
    const bool is_statistic = line.starts_with("verification time") ||
                              line.starts_with("stack depth") ||
                              (line.starts_with("subprog ") && line.contains(" insns_self "));
    if (!loaded && !is_statistic) report.complaint = line;
  }
  return std::nullopt;
}

}  // namespace

std::string missing_bpf_privileges() {
  const std::array<bpf_insn, 2> return_zero{
      {{BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0}, {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}}};
  const int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, nullptr, "GPL", return_zero.data(),
                                    return_zero.size(), nullptr);
  if (program < 0) {
    return fmt::format("loading eBPF programs needs root, or CAP_BPF and CAP_PERFMON ({})",
                       std::generic_category().message(-program));
  }
  close(program);
  return libbpf_num_possible_cpus() < 0 ? "loading eBPF programs needs access to /sys" : "";
}

void check_bpf(int result, std::string_view action) {
  if (result < 0) fail("cannot {}: {}", action, take_libbpf_complaint(-result));
}

bpf_map* KernelObject::map(const char* name) const {
  bpf_map* found = bpf_object__find_map_by_name(object_.get(), name);
  if (found == nullptr) fail("no map is named {}", name);
  return found;
}

LoadReport KernelObject::load(const std::string& program) {
  constexpr uint32_t kStatisticsOnly = 4;
  if (const std::string missing = missing_bpf_privileges(); !missing.empty()) fail("{}", missing);
  bpf_program* each = nullptr;
  bpf_object__for_each_program(each, object_.get()) {
    const bool wanted = program == bpf_program__name(each);
    bpf_program__set_autoload(each, wanted);
    if (wanted) program_ = each;
  }
  if (program_ == nullptr) fail("no program is named {}", program);
  // A map that asks to be pinned would outlive us, or be someone else's.
  bpf_map* each_map = nullptr;
  bpf_object__for_each_map(each_map, object_.get()) bpf_map__set_pin_path(each_map, nullptr);

  std::vector<char> log(1 << 20);
  bpf_program__set_log_buf(program_, log.data(), log.size());
  bpf_program__set_log_level(program_, kStatisticsOnly);
  bpf_program__set_flags(program_, bpf_program__flags(program_) | BPF_F_ANY_ALIGNMENT);
  const int result = bpf_object__load(object_.get());
  const std::string complaint = take_libbpf_complaint(-result);
  const std::optional<LoadReport> report = read_log(log.data(), result == 0);
  if (!report) fail("cannot load {}: {}", program, complaint);
  return *report;
}

std::span<uint8_t> KernelObject::share(const char* map_name) {
  const bpf_map* array = map(map_name);
  const size_t size = llvm::alignTo(bpf_map__value_size(array), 8) * bpf_map__max_entries(array);
  void* values = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(array), 0);
  check_bpf(values == MAP_FAILED ? -errno : 0, fmt::format("map {} into memory", map_name));
  shared_.emplace_back(values, [size](void* start) { munmap(start, size); });
  return {static_cast<uint8_t*>(values), size};
}

void KernelObject::run() const {
  bpf_test_run_opts options{};
  options.sz = sizeof options;
  check_bpf(bpf_prog_test_run_opts(program_descriptor(), &options), "run an eBPF program");
}

}  // namespace unspool
