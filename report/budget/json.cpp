#include "base/json.h"
#include "base/text.h"
#include "report/budget/budget.h"

namespace unspool {
namespace {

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

void write_cost(Json& json, const char* key, const Cost& cost) {
  json.attributeObject(key, [&] {
    write_rounded(json, "mean", cost.mean);
    json.attribute("p99", cost.p99);
    json.attribute("max", cost.max);
  });
}

void write_place(Json& json, Address address, const std::string& function) {
  json.attribute("address", hex(address));
  json.attribute("function", function.empty() ? nullptr : json_text(function));
}

void write_budget(Json& json, const Kernel& kernel, const Budget& budget) {
  json.attribute("map_bytes", budget.map_bytes);
  json.attribute("workspace_bytes_per_cpu", budget.workspace_bytes);
  json.attribute("unsupported_rows", budget.unsupported_rows);
  json.attribute("max_frames", budget.max_frames);
  write_cost(json, "insns_per_frame", budget.cold);
  write_cost(json, "insns_per_frame_warm", budget.warm);
  write_rounded(json, "helper_calls_per_frame", budget.cold.helper_calls);
  json.attribute("program_insns", budget.program_insns);
  write_load(json, kernel, budget.load);
  json.attributeArray("costliest", [&] {
    for (const CostlyFunction& function : budget.costliest) {
      json.object([&] {
        write_place(json, function.address, function.name);
        json.attribute("insns", function.instructions);
      });
    }
  });
}

void write_peer(Json& json, const Peer& peer, const PeerBudget& budget) {
  json.attribute("version", json_text(peer.version));
  json.attribute("max_frames", peer.max_frames);
  if (!budget.refusal.empty()) return;
  if (budget.map_bytes) json.attribute("map_bytes", *budget.map_bytes);
  if (budget.table_bytes) json.attribute("table_bytes", *budget.table_bytes);
  json.attribute("unsupported_rows", budget.unsupported_rows);
  json.attributeArray("cannot_unwind", [&] {
    for (const LostFunction& function : budget.lost) {
      json.object([&] {
        write_place(json, function.address, function.name);
        json.attribute("reason", json_text(function.reason));
      });
    }
  });
}

// `kind` is "profile" or "program".
void write_heading(Json& json, const BudgetHeading& heading, const char* kind,
                   std::string_view name) {
  write_input(json, heading.file.path, heading.file.member);
  json.attribute(kind, json_text(name));
  json.attribute("fits", heading.judgement.fits);
  if (!heading.judgement.reasons.empty())
    json.attribute("reason", json_text(heading.judgement.reasons.front()));
}

}  // namespace

std::string as_json(const BudgetHeading& heading, const Budget& budget,
                    const std::optional<Measurement>& measured) {
  return json_line([&](Json& json) {
    write_heading(json, heading, "profile", kOwnProfile);
    write_budget(json, heading.kernel, budget);
    if (measured) write_measured(json, measured->load, measured->ns_per_frame);
  });
}

std::string as_json(const BudgetHeading& heading, const Peer& peer, const PeerBudget& budget) {
  return json_line([&](Json& json) {
    write_heading(json, heading, "profile", peer.name);
    write_peer(json, peer, budget);
  });
}

std::string as_json(const BudgetHeading& heading, const ProgramBudget& budget) {
  return json_line([&](Json& json) {
    write_heading(json, heading, "program", budget.name);
    json.attribute("program_insns", budget.cost.insns);
    write_load(json, heading.kernel, budget.load);
    if (budget.old) {
      json.attributeObject("against", [&] {
        json.attribute("program_insns", budget.old->insns);
        json.attribute("processed_insns", budget.old->processed);
        json.attribute("program_insns_change", budget.cost.insns - budget.old->insns);
        json.attribute("processed_insns_change", budget.processed_change());
      });
    } else if (budget.is_compared) {
      json.attribute("against", nullptr);
    }
    if (budget.measured) write_measured(json, *budget.measured, std::nullopt);
  });
}

}  // namespace unspool
