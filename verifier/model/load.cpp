#include "verifier/model/load.h"

#include <numeric>

#include "base/text.h"
#include "verifier/model/checkpoints.h"
#include "verifier/model/control_flow.h"
#include "verifier/model/machine.h"

namespace unspool {
namespace {

using namespace model;
using Verdict = LoadEstimate::Verdict;

// The model's counts are held to within this share of the kernels'.
constexpr uint32_t kTolerancePercent = 15;

std::string describe_place(const BpfProgram& program, uint32_t pc) {
  return program.lines[pc].empty() ? fmt::format("instruction {}", pc) : program.lines[pc];
}

// Goes depth first, and at a branch falls through first.
class Explorer {
 public:
  Explorer(const Kernel& kernel, const BpfObject& object, const BpfProgram& program,
           Answers& answers, uint32_t patience)
      : machine_{kernel, object, program, answers},
        patience_(patience),
        landmarks_(find_landmarks(kernel, program)),
        visits_(program.instructions.size()) {}

  // Returns the limit that stopped it, if one did.
  std::optional<Limit> explore_program() {
    std::set<uint32_t>& globals = machine_.called_globals;
    for (const BpfFunction& function : machine_.program.functions) {
      if (function.global && !machine_.kernel.skips_unused_globals) globals.insert(function.start);
    }
    globals.insert(0);
    for (std::set<uint32_t> done; done.size() < globals.size();) {
      const uint32_t start = *std::ranges::mismatch(globals, done).in1;
      done.insert(start);
      if (const auto limit = explore(machine_.program.function_at(start))) return limit;
    }
    return std::nullopt;
  }

  const Machine& machine() const { return machine_; }
  const std::vector<uint32_t>& visits() const { return visits_; }
  uint32_t processed() const { return effort_.instructions; }
  uint32_t most_pending() const { return most_pending_; }
  uint32_t last_pc() const { return last_pc_; }

 private:
  std::optional<Limit> explore(const BpfFunction& function) {
    Checkpoints checkpoints(machine_.kernel);
    pending_.push_back(enter_program(machine_, function));
    while (!pending_.empty()) {
      Path path = std::move(pending_.back());
      pending_.pop_back();
      if (const auto limit = follow(path, checkpoints)) return limit;
      Checkpoints::finish(path);
    }
    return std::nullopt;
  }

  std::optional<Limit> follow(Path& path, Checkpoints& checkpoints) {
    while (true) {
      last_pc_ = path.pc;
      const Head head = landmarks_[path.pc].head;
      ++visits_[path.pc];
      if (++effort_.instructions > kProcessedLimit) return Limit::processed;
      if (effort_.instructions > patience_) fail("it is too long to follow");
      if (landmarks_[path.pc].compares_states) {
        const auto arrival = checkpoints.arrive(path, effort_, head);
        if (arrival == Checkpoints::Arrival::infinite_loop) return Limit::loop;
        if (arrival == Checkpoints::Arrival::covered) return std::nullopt;
      }
      const bpf_insn insn = fetch(machine_, path);
      effort_.jumps += is_jump(insn) ? 1 : 0;
      if (insn.code == (BPF_JMP | BPF_EXIT) && path.frames.size() == 1) {
        path.mark_read(path.place_of(BPF_REG_0));
        return std::nullopt;
      }

      machine_.in_history = landmarks_[path.pc].joins;
      std::optional<Path> other = step(path, insn, checkpoints);
      path.history += machine_.in_history ? 1 : 0;
      if (!other) continue;
      if (head == Head::iterator || head == Head::may_goto)
        checkpoints.widen(*other, last_pc_, other->checkpoints - 1);
      other->history = path.history;
      Checkpoints::fork(path);
      pending_.push_back(std::move(*other));
      most_pending_ = std::max<uint32_t>(most_pending_, pending_.size());
      if (most_pending_ > kPendingBranchLimit) return Limit::branches;
    }
  }

  // Returns a second path, if the instruction has two outcomes.
  std::optional<Path> step(Path& path, const bpf_insn& insn, Checkpoints& checkpoints) {
    if (!is_jump(insn)) {
      std::optional<Path> other = split_mask(machine_, path, insn);
      step_straight(path, insn);
      return other;
    }
    if (BPF_OP(insn.code) == BPF_CALL) return run_call(machine_, path, insn);
    if (BPF_OP(insn.code) == BPF_JA) {
      path.pc = *jump_target(machine_.program, path.pc);
    } else if (BPF_OP(insn.code) == BPF_EXIT) {
      if (path.frames.size() == 1) fail("it has an instruction that is not valid");
      const bool is_callback = path.frames.back().is_callback;
      run_return(machine_, path);
      if (is_callback && machine_.kernel.iterates_callbacks)
        checkpoints.widen(path, path.pc, path.checkpoints);
    } else {
      return run_branch(machine_, path, insn);
    }
    return std::nullopt;
  }

  void step_straight(Path& path, const bpf_insn& insn) {
    switch (BPF_CLASS(insn.code)) {
      case BPF_LDX: run_load(machine_, path, insn); break;
      case BPF_ST:
      case BPF_STX: run_store(machine_, path, insn); break;
      case BPF_LD:
        if (!is_wide(insn)) return run_packet_load(path, insn);
        load_constant(machine_, path, &machine_.program.instructions[path.pc]);
        ++path.pc;
        break;
      default: run_arithmetic(machine_, path, insn);
    }
    ++path.pc;
  }

  Machine machine_;
  uint32_t patience_;
  std::vector<Landmark> landmarks_;
  std::vector<uint32_t> visits_;
  std::vector<Path> pending_;
  Effort effort_;
  uint32_t most_pending_ = 0;
  uint32_t last_pc_ = 0;
};

std::vector<Spender> find_spenders(const BpfProgram& program, std::span<const uint32_t> visits) {
  constexpr size_t kFunctionsToName = 5;
  std::vector<Spender> spenders;
  for (const BpfFunction& function : program.functions) {
    const auto own = visits.subspan(function.start, function.end - function.start);
    Spender spender{function.name, std::reduce(own.begin(), own.end()), "", 0};
    if (spender.processed == 0) continue;
    const uint32_t hottest = std::ranges::max_element(own) - visits.begin();
    for (const uint32_t pc : loop_around(program, hottest)) {
      spender.loop_processed += visits[pc];
      if (jump_target(program, pc).value_or(UINT32_MAX) <= pc)
        spender.loop = describe_place(program, pc);
    }
    spenders.push_back(spender);
  }
  std::ranges::stable_sort(spenders, std::greater(), &Spender::processed);
  spenders.resize(std::min(spenders.size(), kFunctionsToName));
  return spenders;
}

std::optional<Limit> limit_passed_by(const CallChains& chains) {
  if (chains.frames > kCallFrameLimit) return Limit::frames;
  if (chains.stack_bytes > kStackLimit) return Limit::stack;
  if (chains.bytes_below_tail_call >= kStackLimitBelowTailCall) return Limit::tail_call_stack;
  return std::nullopt;
}

// The stack and the depth of calls are exact, so only the other two can be too close to call.
std::optional<Limit> limit_close_to(const LoadEstimate& estimate) {
  const auto is_close = [](uint32_t count, uint32_t limit) {
    return count * 100 > limit * (100 - kTolerancePercent);
  };
  if (is_close(estimate.processed, kProcessedLimit)) return Limit::processed;
  if (is_close(estimate.pending_branches, kPendingBranchLimit)) return Limit::branches;
  return std::nullopt;
}

std::string describe_limit(Limit limit) {
  switch (limit) {
    case Limit::processed: return counted(kProcessedLimit, "processed instruction");
    case Limit::branches: return counted(kPendingBranchLimit, "pending path");
    case Limit::stack: return counted(kStackLimit, "byte") + " of stack in a chain of calls";
    case Limit::frames: return counted(kCallFrameLimit, "frame") + " in a chain of calls";
    default: return counted(kStackLimitBelowTailCall, "byte") + " of stack below a tail call";
  }
}

LoadEstimate follow_program(const Kernel& kernel, const BpfObject& object,
                            const BpfProgram& program, Answers& answers, uint32_t patience) {
  Explorer explorer(kernel, object, program, answers, patience);
  LoadEstimate estimate;
  estimate.limit = limit_passed_by(measure_call_chains(kernel, program, {}));
  if (estimate.limit != Limit::frames) {
    try {
      estimate.limit = explorer.explore_program();
    } catch (const Error& error) {
      fail("at {}, {}", describe_place(program, explorer.last_pc()), error.what());
    }
  }
  const CallChains chains = measure_call_chains(kernel, program, explorer.machine().stack_bytes);
  estimate.processed = explorer.processed();
  estimate.pending_branches = explorer.most_pending();
  estimate.stack_bytes = chains.stack_bytes;
  estimate.call_frames = chains.frames;
  estimate.tail_call_sites = std::ranges::count_if(program.instructions, [](const bpf_insn& insn) {
    return calls_helper(insn, BPF_FUNC_tail_call);
  });
  estimate.spenders = find_spenders(program, explorer.visits());

  if (!estimate.limit) estimate.limit = limit_passed_by(chains);
  if (estimate.limit) {
    estimate.verdict = Verdict::refused;
    estimate.reason = estimate.limit == Limit::loop
                          ? fmt::format("the loop at {} can repeat with nothing changed",
                                        describe_place(program, explorer.last_pc()))
                          : "it passes the limit of " + describe_limit(*estimate.limit);
  } else if (const std::optional<Limit> close = limit_close_to(estimate)) {
    estimate.verdict = Verdict::too_close;
    estimate.limit = close;
    estimate.reason = fmt::format("it is within {}% of the limit of {}", kTolerancePercent,
                                  describe_limit(*close));
  }
  return estimate;
}

// Takes the higher of each figure, and the rest from the one with the worse verdict or more work.
LoadEstimate worse_of(const LoadEstimate& a, const LoadEstimate& b) {
  LoadEstimate worse = std::tie(a.verdict, a.processed) < std::tie(b.verdict, b.processed) ? b : a;
  for (const auto figure : {&LoadEstimate::pending_branches, &LoadEstimate::stack_bytes})
    worse.*figure = std::max(a.*figure, b.*figure);
  return worse;
}

LoadEstimate follow_possibilities(const Kernel& kernel, const BpfObject& object,
                                  const BpfProgram& program, uint32_t patience) {
  Answers answers(kernel);
  LoadEstimate worst;
  do {
    LoadEstimate estimate = follow_program(kernel, object, program, answers, patience);
    if (const std::string supposed = answers.suppositions();
        estimate.verdict != Verdict::fits && !supposed.empty()) {
      estimate.reason += ", on a kernel " + supposed;
    }
    worst = worse_of(worst, estimate);
  } while (worst.verdict != Verdict::refused && answers.try_others());
  return worst;
}

LoadEstimate follow_on_both_sides(const Kernel& kernel, const BpfObject& object,
                                  const BpfProgram& program, uint32_t patience) {
  const auto on = [&](Kernel model) {
    model.version_code = kernel.version_code;
    return follow_possibilities(model, object, program, patience);
  };
  const auto newer =
      std::ranges::upper_bound(known_kernels(), kernel.version_code, {}, &Kernel::version_code);
  const LoadEstimate before = on(newer[-1]);
  const LoadEstimate after = on(*newer);
  LoadEstimate worse = worse_of(before, after);
  if (before.verdict == after.verdict) return worse;
  worse.reason = fmt::format("the models disagree: on Linux {}, {}",
                             before.verdict > after.verdict ? newer[-1].version : newer->version,
                             worse.reason);
  worse.verdict = Verdict::too_close;
  return worse;
}

}  // namespace

std::string_view name_of(Limit limit) {
  constexpr std::array kNames{"processed", "branches",        "stack",
                              "frames",    "tail-call-stack", "loop"};
  return kNames.at(std::to_underlying(limit));
}

LoadEstimate estimate_load(const Kernel& kernel, const BpfObject& object, const BpfProgram& program,
                           uint32_t patience) {
  try {
    return kernel.is_between_models ? follow_on_both_sides(kernel, object, program, patience)
                                    : follow_possibilities(kernel, object, program, patience);
  } catch (const Error& error) {
    return {.verdict = Verdict::cannot_follow, .reason = error.what()};
  }
}

}  // namespace unspool
