#include "report/budget/budget.h"

#include <unistd.h>

#include "cli/inputs.h"
#include "cli/output.h"
#include "formats/bpf/btf.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::vector<std::string> profiles;
  std::vector<std::string> programs;
  std::string against;
  std::string btf;
  std::string kernel{known_kernels().front().version};
  bool measure = false;
  Limits limits;
  TableOptions table;
};

// Adds one budget, of whatever kind, to what is said of a file.
void add(Outcome& outcome, bool json, BudgetHeading heading, const auto&... budget) {
  heading.colour = wants_colour();
  outcome.text += json ? as_json(heading, budget...) : as_text(heading, budget...);
  if (heading.judgement.fits != true) outcome.exit = std::max(outcome.exit, Exit::gate_failed);
  if (heading.judgement.is_out_of_reach) outcome.exit = Exit::bad_input;
}

Outcome budget_table(const Options& options, const Kernel& kernel, const File& file, bool json) {
  const std::vector<std::string> only_ours{kOwnProfile};
  Outcome outcome;
  for (const std::string& name : options.profiles.empty() ? only_ours : options.profiles) {
    if (name != kOwnProfile) {
      const Peer& peer = *std::ranges::find(peers(), name, &Peer::name);
      const PeerBudget budget = peer_budget_for(peer, open_binary(file, options.table.debug));
      add(outcome, json, {file, kernel, judge(peer, budget, options.limits)}, peer, budget);
      continue;
    }
    const TableInput input(file, options.table);
    const Budget budget = budget_for(input.sidecar(), input.binary(), kernel);
    std::optional<Measurement> measured;
    if (options.measure) measured = measure_unwinder(budget.map_bytes);
    add(outcome, json, {file, kernel, judge(budget, options.limits)}, budget, measured);
    outcome.warnings = input.warnings();
  }
  return outcome;
}

Outcome budget_programs(const Options& options, const Kernel& kernel, const File& file,
                        const btf* types, const BpfObject* old, bool json) {
  const BpfObject object = read_bpf_object(file, types);
  Outcome outcome;
  for (const BpfProgram& program : object.programs) {
    ProgramBudget budget = budget_for(object, program, kernel, old);
    if (options.measure) budget.measured = KernelObject(object.file.bytes).load(program.name);
    const Judgement judgement = judge(budget.load);
    add(outcome, json, {file, kernel, judgement}, budget);
    if (judgement.is_out_of_reach)
      outcome.warnings.push_back(program.name + ": " + judgement.reasons.front());
    if (budget.measured && !budget.measured->loaded)
      outcome.exit = std::max(outcome.exit, Exit::gate_failed);
  }
  if (old == nullptr) return outcome;
  for (const BpfProgram& gone : old->programs) {
    if (std::ranges::count(object.programs, gone.name, &BpfProgram::name) > 0) continue;
    outcome.warnings.push_back(fmt::format("program {} is only in {}", gone.name, old->file.path));
  }
  return outcome;
}

// The running kernel's types say nothing certain about another series.
Btf kernel_types(const Options& options, const Kernel& kernel) {
  constexpr const char* kRunning = "/sys/kernel/btf/vmlinux";
  if (!options.btf.empty())
    return in_context(options.btf, [&] { return read_kernel_types(options.btf); });
  if (!running_kernel_release().starts_with(kernel.version + ".") || access(kRunning, R_OK) != 0)
    return nullptr;
  return in_context(kRunning, [&] { return read_kernel_types(kRunning); });
}

Exit run(const Options& options, bool json) {
  const Kernel kernel = find_kernel(options.kernel);
  if (options.inputs.empty() == options.programs.empty()) {
    fail("budget needs either an INPUT or --program FILE.bpf.o");
  }
  if (options.measure) {
    const std::string missing = missing_bpf_privileges();
    if (!missing.empty()) fail("--measure: {}", missing);
  }
  if (options.programs.empty()) {
    if (!options.against.empty()) fail("--against needs --program");
    if (!options.btf.empty()) fail("--btf needs --program");
    return for_each_input(options.inputs, [&](const File& file) {
      return budget_table(options, kernel, file, json);
    });
  }
  if (options.limits.any() || !options.profiles.empty()) {
    fail("profiles and limits on tables apply to an INPUT, not to --program");
  }
  const Btf types = kernel_types(options, kernel);
  std::optional<BpfObject> old;
  if (!options.against.empty()) {
    old = in_context(options.against,
                     [&] { return read_bpf_object(map_file(options.against), types.get()); });
  }
  return for_each_input(options.programs, [&](const File& file) {
    return budget_programs(options, kernel, file, types.get(), old ? &*old : nullptr, json);
  });
}

}  // namespace

Command budget_command() {
  const auto options = std::make_shared<Options>();
  std::vector<std::string> profiles{kOwnProfile};
  for (const Peer& peer : peers()) profiles.emplace_back(peer.name);
  return {
      .name = "budget",
      .summary = "Work out what unwinding a binary, or loading a program, costs in eBPF",
      .example = "unspool budget /lib/x86_64-linux-gnu/libc.so.6 --max-insns-per-frame 210",
      .options =
          std::vector<Option>{
              {"INPUT", &options->inputs, "Binaries, sidecars, packages or directories"},
              {"--profile", &options->profiles, "Whose unwinder; the default is ours", "",
               profiles},
              {"--program", &options->programs, "Judge the programs in an eBPF object",
               "FILE.bpf.o"},
              {"--against", &options->against, "Show what changed since this object", "OLD.bpf.o"},
              {"--kernel", &options->kernel,
               "The verifier to model; the default is " + options->kernel, "VERSION"},
              {"--btf", &options->btf, "That kernel's types, for the questions that a program asks",
               "FILE"},
              {"--measure", &options->measure, "Also load into the running kernel; needs root"},
              {"--max-bytes", &options->limits.max_bytes, "Fail if the table takes more map memory",
               "N"},
              {"--max-insns-per-frame", &options->limits.max_insns_per_frame,
               "Fail if a cold frame's mean is higher", "N"},
              {"--min-frames", &options->limits.min_frames, "Fail if stacks are cut off sooner",
               "N"}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format == "json"); },
  };
}

}  // namespace unspool::cli
