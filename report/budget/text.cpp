#include "base/text.h"

#include "report/budget/budget.h"

namespace unspool {
namespace {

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

std::string describe_budget(const Kernel& kernel, const Budget& budget) {
  const auto cost = [](const char* label, const Cost& each) {
    return labelled(label, fmt::format("mean {:.1f}, p99 {}, max {} instructions", each.mean,
                                       each.p99, each.max));
  };
  std::string text = cost("a frame, cold", budget.cold) + cost("a frame, warm", budget.warm);
  text += labelled("helper calls", fmt::format("{:.2f} a frame", budget.cold.helper_calls));
  text += labelled("map memory",
                   fmt::format("{}, and {} for each CPU", counted(budget.map_bytes, "byte"),
                               counted(budget.workspace_bytes, "byte")));
  text += labelled("unsupported rows", std::to_string(budget.unsupported_rows));
  for (const CostlyFunction& function : budget.costliest) {
    text += labelled(&function == budget.costliest.data() ? "costliest" : "",
                     fmt::format("{:>7} at {:#x} {}", function.instructions, function.address,
                                 demangled(function.name)));
  }
  text +=
      labelled("program", fmt::format("{}, up to {}", counted(budget.program_insns, "instruction"),
                                      counted(budget.max_frames, "frame")));
  return text + describe_load(kernel, budget.load);
}

std::string describe_peer(const Peer& peer, const PeerBudget& budget) {
  if (!budget.refusal.empty()) return "";
  std::string text = labelled("stacks", "up to " + counted(peer.max_frames, "frame"));
  if (budget.map_bytes) {
    text += labelled("map memory",
                     fmt::format("about {}, for {} of rows", counted(*budget.map_bytes, "byte"),
                                 counted(*budget.table_bytes, "byte")));
  }
  text += labelled("cannot unwind", fmt::format("{} in {}", counted(budget.unsupported_rows, "row"),
                                                counted(budget.lost.size(), "function")));
  for (const LostFunction& function : budget.lost) {
    text += labelled(
        "", fmt::format("{:#x}{}{}: {}", function.address, function.name.empty() ? "" : " ",
                        demangled(function.name), function.reason));
  }
  return text;
}

std::string describe(const BudgetHeading& heading, std::string_view subject) {
  const Judgement& judgement = heading.judgement;
  std::string verdict = coloured("cannot tell", Colour::magenta, heading.colour);
  if (judgement.fits == true) verdict = coloured("fits", Colour::green, heading.colour);
  if (judgement.fits == false) verdict = coloured("does not fit", Colour::red, heading.colour);
  std::string text = fmt::format("{}: {}\n", printable(subject), verdict);
  for (const std::string& reason : judgement.reasons)
    text += fmt::format("  {}: {}\n", coloured("error", Colour::red, heading.colour),
                        printable(reason));
  return text;
}

}  // namespace

std::string as_text(const BudgetHeading& heading, const Budget& budget,
                    const std::optional<Measurement>& measured) {
  std::string text = describe(heading, heading.file.name());
  text += describe_budget(heading.kernel, budget);
  if (measured) text += describe_measured(measured->load, measured->ns_per_frame);
  return text;
}

std::string as_text(const BudgetHeading& heading, const Peer& peer, const PeerBudget& budget) {
  return describe(heading, fmt::format("{}, in {}", heading.file.name(), peer.version)) +
         describe_peer(peer, budget);
}

std::string as_text(const BudgetHeading& heading, const ProgramBudget& budget) {
  std::string text = describe(heading, heading.file.name() + ": " + budget.name);
  text += labelled("program", counted(budget.cost.insns, "instruction"));
  text += describe_load(heading.kernel, budget.load);
  if (budget.old) {
    const std::optional<int64_t> processed = budget.processed_change();
    text += labelled(
        "change", fmt::format("{:+} in size, {} processed", budget.cost.insns - budget.old->insns,
                              processed ? fmt::format("{:+}", *processed) : "an unknown number"));
  } else if (budget.is_compared) {
    text += labelled("change", "a new program");
  }
  if (budget.measured) text += describe_measured(*budget.measured, std::nullopt);
  return text;
}

}  // namespace unspool
