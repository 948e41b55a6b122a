// Times our unwinder and the baseline walker in the running kernel, on the same real stack.
#include <bpf/bpf.h>
#include <unistd.h>

#include <llvm/Support/MathExtras.h>

#include <bit>

#include "bench/ebpf/baseline.h"
#include "loader/own_stack.h"

namespace unspool {
namespace {

constexpr unsigned kDepth = 100;
constexpr uint64_t kPageSize = 1 << BASELINE_PAGE_BITS;

template <class Key, class Value>
void insert(const bpf_map* map, const Key& key, const Value& value) {
  check_bpf(bpf_map_update_elem(bpf_map__fd(map), &key, &value, BPF_ANY),
            "fill the baseline's map");
}

baseline_row lower(const uwt_opcode& op, Address address) {
  const auto offset = static_cast<uint16_t>(address);
  if (op.command != UWT_FROM_STACK || op.base > UWT_FP || op.offset > UINT16_MAX) {
    return {offset, BASELINE_STOP, 0, 0, 0};
  }
  return {offset, static_cast<uint8_t>(op.base == UWT_SP ? BASELINE_SP : BASELINE_FP),
          static_cast<uint8_t>(op.slots.ra), static_cast<uint16_t>(op.offset), op.slots.fp};
}

// A longest-prefix map holds a range as aligned blocks.
void add_mapping(const KernelObject& baseline, Range range, baseline_mapping mapping) {
  while (!range.empty()) {
    const int bits = std::min<int>(std::countr_zero(range.begin), std::bit_width(range.size()) - 1);
    const baseline_address key{96U - bits, std::byteswap<uint32_t>(getpid()),
                               std::byteswap(range.begin)};
    insert(baseline.map("mappings"), key, mapping);
    range.begin += uint64_t{1} << bits;
  }
}

KernelObject load_baseline(std::span<const OwnModule> modules) {
  static const File file = map_file(UNSPOOL_BASELINE_OBJECT);
  KernelObject baseline(file.bytes);
  const uwt_process process = process_record(kernel_arch(), kernel_arch());
  const baseline_config config{process.pc_offset, process.register_offsets[UWT_SP],
                               process.register_offsets[UWT_FP]};
  check_bpf(bpf_map__set_initial_value(baseline.map(".rodata"), &config, sizeof config),
            "configure the baseline");
  const LoadReport report = baseline.load("on_request");
  if (!report.loaded) fail("the kernel refused the baseline: {}", report.complaint);

  std::vector<baseline_row> rows;
  for (uint64_t id = 0; const auto& [sidecar, bias, mapped] : modules) {
    add_mapping(baseline, {mapped.begin & -4096, llvm::alignTo(mapped.end, 4096)}, {++id, bias});
    for (Address page = (mapped.begin - bias) & -kPageSize; page < mapped.end - bias;
         page += kPageSize) {
      const auto first = static_cast<uint32_t>(rows.size());
      rows.push_back({});
      sidecar.for_each_row({page, page + kPageSize},
                           [&, &table = sidecar](Range range, uint32_t opcode) {
                             rows.push_back(lower(table.opcodes()[opcode], range.begin));
                           });
      insert(baseline.map("pages"), baseline_page{id, page / kPageSize},
             baseline_rows{first, static_cast<uint32_t>(rows.size())});
    }
  }
  const std::span<uint8_t> room = baseline.share("rows");
  if (bytes_of(rows).size() > room.size()) fail("the baseline has no room for its rows");
  std::ranges::copy(bytes_of(rows), room.begin());
  return baseline;
}

void run() {
  const std::vector<OwnModule> modules = compile_own_modules();
  KernelUnwinder ours = unwinder_for_self(modules);
  KernelObject baseline = load_baseline(modules);
  const auto& theirs = *reinterpret_cast<const baseline_stack*>(baseline.share("stack").data());
  const auto drain = [&] { ours.drain(); };

  call_at_depth(kDepth, [&] {
    const std::vector<uint64_t> pcs = sample_and_compare(ours, modules);
    const auto frames = static_cast<double>(pcs.size());
    const double slow = nanoseconds_per_run(baseline, [] {}) / frames;
    if (theirs.depth != pcs.size() ||
        !std::equal(pcs.end() - kDepth, pcs.end(), theirs.pcs + pcs.size() - kDepth)) {
      fail("the baseline found other frames");
    }
    const double warm = nanoseconds_per_run(ours.object(), drain) / frames;
    const double cold = nanoseconds_per_run(ours.object(),
                                            [&] {
                                              drain();
                                              ours.start_generation(getpid(), kernel_arch());
                                              ours.reclaim(monotonic_nanoseconds());
                                            }) /
                        frames;
    fmt::print(
        "Linux {}, {} frames, the same as the host runtime's; medians, system call included\n",
        running_kernel_release(), pcs.size());
    for (const auto& [name, time] : {std::pair("baseline walker", slow),
                                     {"unspool, cold cache", cold},
                                     {"unspool, warm cache", warm}}) {
      fmt::print("{:<20}{:>7.1f} ns a frame, {:.2f} of the baseline\n", name, time, time / slow);
    }
  });
}

}  // namespace
}  // namespace unspool

int main() try { unspool::run(); } catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 2;
}
