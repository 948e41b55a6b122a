#include "cli/budget_load.h"

#include "cli/output.h"

namespace unspool::cli {
namespace {

using Verdict = LoadEstimate::Verdict;

std::optional<int64_t> processed_of(const LoadEstimate& load) {
  return load.verdict == Verdict::cannot_follow ? std::nullopt : std::optional(load.processed);
}

struct Change {
  int64_t old_insns;
  std::optional<int64_t> old_processed;
};

struct ProgramBudget {
  const BpfProgram& program;
  LoadEstimate load;
  std::optional<Change> change{};
  std::optional<LoadReport> measured{};

  int64_t insns() const { return std::ssize(program.instructions); }
  std::optional<int64_t> processed_change() const {
    if (!change->old_processed || !processed_of(load)) return std::nullopt;
    return *processed_of(load) - *change->old_processed;
  }
};

std::optional<Change> find_old(const ProgramRequest& request, const std::string& name) {
  if (request.old == nullptr) return std::nullopt;
  const auto old = std::ranges::find(request.old->programs, name, &BpfProgram::name);
  if (old == request.old->programs.end()) return std::nullopt;
  return Change{std::ssize(old->instructions),
                processed_of(estimate_load(request.kernel, *request.old, *old))};
}

std::string as_json(const File& file, const ProgramRequest& request, const ProgramBudget& budget) {
  return json_line([&](Json& json) {
    json.attribute("file", json_text(file.path));
    json.attribute("program", json_text(budget.program.name));
    judge(budget.load).write(json);
    json.attribute("program_insns", budget.insns());
    write_load(json, request.kernel, budget.load);
    if (budget.change) {
      json.attributeObject("against", [&] {
        json.attribute("program_insns", budget.change->old_insns);
        json.attribute("processed_insns", budget.change->old_processed);
        json.attribute("program_insns_change", budget.insns() - budget.change->old_insns);
        json.attribute("processed_insns_change", budget.processed_change());
      });
    } else if (request.old != nullptr) {
      json.attribute("against", nullptr);
    }
    if (budget.measured) write_measured(json, *budget.measured, std::nullopt);
  });
}

std::string as_text(const File& file, const ProgramRequest& request, const ProgramBudget& budget) {
  std::string text = judge(budget.load).text(file.path + ": " + budget.program.name);
  text += labelled("program", counted(budget.insns(), "instruction"));
  text += describe_load(request.kernel, budget.load);
  if (budget.change) {
    const std::optional<int64_t> processed = budget.processed_change();
    text += labelled(
        "change",
        fmt::format("{:+} in size, {} processed", budget.insns() - budget.change->old_insns,
                    processed ? fmt::format("{:+}", *processed) : "an unknown number"));
  } else if (request.old != nullptr) {
    text += labelled("change", "a new program");
  }
  return budget.measured ? text + describe_measured(*budget.measured, std::nullopt) : text;
}

}  // namespace

void Judgement::refuse(std::string reason) {
  exit = std::max(exit, Exit::gate_failed);
  fits = false;
  reasons.push_back(std::move(reason));
}

void Judgement::write(Json& json) const {
  json.attribute("fits", fits);
  if (!reasons.empty()) json.attribute("reason", json_text(reasons.front()));
}

std::string Judgement::text(std::string_view subject) const {
  std::string result = fmt::format("{}: {}\n", printable(subject),
                                   fits ? (*fits ? "fits" : "does not fit") : "cannot tell");
  for (const std::string& reason : reasons)
    result += fmt::format("  error: {}\n", printable(reason));
  return result;
}

Judgement judge(const LoadEstimate& load) {
  switch (load.verdict) {
    case Verdict::fits: return {};
    case Verdict::refused: return {Exit::gate_failed, false, {load.reason}};
    case Verdict::too_close: return {Exit::gate_failed, std::nullopt, {load.reason}};
    default: return {Exit::bad_input, std::nullopt, {"the model cannot follow it: " + load.reason}};
  }
}

void write_rounded(Json& json, const char* key, double value) {
  json.attributeBegin(key);
  json.rawValue(fmt::format("{:.2f}", value));
  json.attributeEnd();
}

void write_load(Json& json, const Kernel& kernel, const LoadEstimate& load) {
  json.attribute("kernel", json_text(kernel.version));
  json.attribute("processed_insns", processed_of(load));
  json.attribute("processed_limit", kProcessedLimit);
  if (!processed_of(load)) return;
  if (load.limit) json.attribute("limit", json_text(name_of(*load.limit)));
  json.attribute("pending_branches", load.pending_branches);
  json.attribute("pending_branch_limit", kPendingBranchLimit);
  json.attribute("stack_bytes", load.stack_bytes);
  json.attribute("stack_limit", kStackLimit);
  json.attribute("call_frames", load.call_frames);
  json.attribute("call_frame_limit", kCallFrameLimit);
  json.attribute("tail_call_sites", load.tail_call_sites);
  json.attribute("tail_call_limit", kTailCallLimit);
  json.attributeArray("spenders", [&] {
    for (const Spender& spender : load.spenders) {
      json.object([&] {
        json.attribute("function", json_text(spender.function));
        json.attribute("processed_insns", spender.processed);
        if (spender.loop.empty()) return;
        json.attribute("loop", json_text(spender.loop));
        json.attribute("loop_processed_insns", spender.loop_processed);
      });
    }
  });
}

void write_measured(Json& json, const LoadReport& report, std::optional<double> ns_per_frame) {
  json.attributeObject("measured", [&] {
    json.attribute("kernel", json_text(running_kernel_release()));
    json.attribute("loaded", report.loaded);
    json.attribute("processed_insns", report.processed);
    if (!report.loaded) json.attribute("reason", json_text(report.complaint));
    if (ns_per_frame) write_rounded(json, "ns_per_frame", *ns_per_frame);
  });
}

std::string labelled(std::string_view label, std::string_view text) {
  return fmt::format("  {:<18}{}\n", label, printable(text));
}

std::string describe_load(const Kernel& kernel, const LoadEstimate& load) {
  if (!processed_of(load)) return "";
  std::string text = labelled(fmt::format("Linux {}", kernel.version),
                              fmt::format("processes {} of {}; memory safety is not judged",
                                          load.processed, counted(kProcessedLimit, "instruction")));
  for (const Spender& spender : load.spenders) {
    const std::string loop =
        fmt::format(", {} of them in the loop at {}", spender.loop_processed, spender.loop);
    text += labelled("", fmt::format("{:>7} in {}{}", spender.processed, spender.function,
                                     spender.loop.empty() ? "" : loop));
  }
  text += labelled("pending branches",
                   fmt::format("{} of {}", load.pending_branches, kPendingBranchLimit));
  text += labelled("stack", fmt::format("{} of {} bytes, {} of {} frames", load.stack_bytes,
                                        kStackLimit, load.call_frames, kCallFrameLimit));
  if (load.tail_call_sites == 0) return text;
  return text + labelled("tail calls",
                         fmt::format("from {}; one run can make {}",
                                     counted(load.tail_call_sites, "place"), kTailCallLimit));
}

std::string describe_measured(const LoadReport& report, std::optional<double> ns_per_frame) {
  std::string text = fmt::format("Linux {} processed {} and {}", running_kernel_release(),
                                 counted(report.processed, "instruction"),
                                 report.loaded ? "loaded it" : "refused it: " + report.complaint);
  if (ns_per_frame) text += fmt::format("; {:.1f} ns a frame", *ns_per_frame);
  return labelled("measured", text);
}

Outcome budget_programs(const File& file, const ProgramRequest& request) {
  const BpfObject object = read_bpf_object(file);
  Outcome outcome;
  for (const BpfProgram& program : object.programs) {
    ProgramBudget budget{program, estimate_load(request.kernel, object, program),
                         find_old(request, program.name)};
    if (request.measure) budget.measured = KernelObject(object.file.bytes).load(program.name);
    const Judgement judgement = judge(budget.load);
    if (judgement.exit == Exit::bad_input) {
      outcome.warnings.push_back(program.name + ": " + judgement.reasons.front());
    }
    const bool refused = budget.measured && !budget.measured->loaded;
    outcome.exit = std::max({outcome.exit, judgement.exit, refused ? Exit::gate_failed : Exit::ok});
    outcome.text += (request.json ? as_json : as_text)(file, request, budget);
  }
  if (request.old == nullptr) return outcome;
  for (const BpfProgram& old : request.old->programs) {
    if (std::ranges::count(object.programs, old.name, &BpfProgram::name) > 0) continue;
    outcome.warnings.push_back(
        fmt::format("program {} is only in {}", old.name, request.old->file.path));
  }
  return outcome;
}

}  // namespace unspool::cli
