// Rows are stacked up into synthetic stacks, a frame each, and the bytecode walks each stack twice:
// with an empty rule cache, and again with a full one. One turn of its loop is one frame, so the
// instructions of that turn are that row's cost. A row that does not fit on a stack waits for the
// next, and the first always fits, so this ends.
#include "verifier/frame_cost.h"

#include <numeric>

#include "verifier/simulation.h"
#include "verifier/synthetic_stack.h"

namespace unspool {
namespace {

struct TableRow {
  Range range;
  uint32_t opcode;
};

struct Totals {
  uint64_t instructions = 0;
  uint64_t helper_calls = 0;
  uint64_t frames = 0;

  void add(const Totals& other) {
    instructions += other.instructions;
    helper_calls += other.helper_calls;
    frames += other.frames;
  }
};

// Each is cold, then warm.
using RowCounts = std::array<std::vector<uint32_t>, 2>;
using WalkTotals = std::array<Totals, 2>;

class Sampler {
 public:
  Sampler(const Sidecar& sidecar, const SimulatedProcess& process, std::span<const TableRow> rows,
          RowCounts& counts)
      : stack_(sidecar), simulation_(process), rows_(rows), counts_(counts) {}

  // Stacks up as many of `wanted` as it can, in order, and returns those that are left.
  std::vector<uint32_t> walk(std::span<const uint32_t> wanted, WalkTotals& totals) {
    std::vector<uint32_t> placed{wanted[0]};
    std::vector<uint32_t> left;
    stack_.begin(rows_[wanted[0]].range, rows_[wanted[0]].opcode);
    for (const uint32_t index : wanted.subspan(1)) {
      (stack_.add_caller(rows_[index].range, rows_[index].opcode) ? placed : left).push_back(index);
    }
    const HostWalk expected = stack_.walk(UWT_MAX_FRAMES);
    simulation_.start_generation();
    for (const size_t warmth : {0, 1}) {
      compare(
          simulation_.sample(stack_.innermost(), std::bind_front(&SyntheticStack::read, &stack_)),
          expected);
      const Interpreter& interpreter = simulation_.interpreter();
      totals[warmth].add({interpreter.executed(), interpreter.helper_calls(), expected.pcs.size()});
      for (size_t depth = 0; depth < placed.size(); ++depth) {
        const Range range = rows_[placed[depth]].range;
        // A row whose slots overlap those of another can lead the walk astray.
        if (depth < expected.pcs.size() && expected.pcs[depth] - range.begin <= range.size()) {
          counts_[warmth][placed[depth]] = interpreter.loop_iterations().at(depth);
        } else if (warmth == 0) {
          left.push_back(placed[depth]);
        }
      }
    }
    return left;
  }

 private:
  static void compare(const uwt_stack& actual, const HostWalk& expected) {
    // The host has one table, where the kernel has modules.
    const bool same_end =
        actual.end == expected.end || (actual.end == UWT_NO_MODULE && expected.end == UWT_NO_RULE);
    if (!same_end || !std::ranges::equal(std::span(actual.pcs, actual.depth), expected.pcs)) {
      fail("the eBPF unwinder and the host runtime disagree on a stack from {:#x}",
           expected.pcs[0]);
    }
  }

  SyntheticStack stack_;
  Simulation simulation_;
  std::span<const TableRow> rows_;
  RowCounts& counts_;
};

Cost summarise(std::vector<uint32_t> counts, const Totals& totals) {
  if (totals.frames == 0) return {};
  const auto p99 = counts.begin() + static_cast<ptrdiff_t>(counts.size() * 99 / 100);
  std::ranges::nth_element(counts, p99);
  const auto per_frame = [&](uint64_t total) {
    return static_cast<double>(total) / static_cast<double>(totals.frames);
  };
  return {per_frame(totals.instructions), *p99, *std::max_element(p99, counts.end()),
          per_frame(totals.helper_calls)};
}

}  // namespace

FrameCosts measure_frame_costs(const Sidecar& sidecar) {
  std::vector<bool> suits_outer;
  for (uint32_t id = 0; id < sidecar.opcodes().size(); ++id) {
    suits_outer.push_back(SyntheticStack::suits_outer_frames(sidecar, id));
  }
  std::vector<TableRow> rows;
  std::vector<uint32_t> anywhere;
  std::vector<uint32_t> innermost_only;
  sidecar.for_each_row(kEveryAddress, [&](Range range, uint32_t opcode) {
    (suits_outer[opcode] ? anywhere : innermost_only).push_back(rows.size());
    rows.push_back({range, opcode});
  });

  // Each deep stack takes rows from all over the table, and like a real one has at most one
  // innermost-only row. Those left over are run on their own, and count in all but the mean.
  const size_t stack_count = (anywhere.size() + kSyntheticDepth - 2) / (kSyntheticDepth - 1);
  const size_t task_count = std::max(stack_count, std::min<size_t>(innermost_only.size(), 1));
  const SimulatedProcess process(sidecar);
  RowCounts counts{std::vector<uint32_t>(rows.size()), std::vector<uint32_t>(rows.size())};
  std::vector<WalkTotals> task_totals(task_count);
  PerWorker<Sampler> samplers;
  parallel_for(task_count, [&](size_t task, unsigned worker) {
    Sampler& sampler = samplers.get(worker, sidecar, process, rows, counts);
    std::vector<uint32_t> wanted;
    if (task < innermost_only.size()) wanted.push_back(innermost_only[task]);
    for (size_t i = task; i < anywhere.size(); i += task_count) wanted.push_back(anywhere[i]);
    wanted = sampler.walk(wanted, task_totals[task]);
    WalkTotals unused;
    while (!wanted.empty()) wanted = sampler.walk(wanted, unused);
    for (size_t i = task + task_count; i < innermost_only.size(); i += task_count) {
      sampler.walk({&innermost_only[i], 1}, unused);
    }
  });

  WalkTotals totals;
  for (const WalkTotals& each : task_totals) {
    totals[0].add(each[0]);
    totals[1].add(each[1]);
  }
  FrameCosts costs{summarise(counts[0], totals[0]), summarise(counts[1], totals[1]), {}};
  for (size_t i = 0; i < rows.size(); ++i)
    costs.rows.push_back({rows[i].range.begin, counts[0][i]});
  return costs;
}

}  // namespace unspool
