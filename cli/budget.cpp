#include "verifier/budget.h"

#include "cli/inputs.h"
#include "cli/output.h"
#include "verifier/deployment.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::optional<uint64_t> max_bytes;
  std::optional<double> max_insns_per_frame;
  std::optional<uint64_t> min_frames;
  TableOptions table;
};

std::vector<std::string> breaches_of(const Options& options, const Budget& budget) {
  std::vector<std::string> breaches;
  if (const uint64_t limit = std::min(options.max_bytes.value_or(kMaxArenaLimit), kMaxArenaLimit);
      budget.map_bytes > limit) {
    breaches.push_back(
        fmt::format("the table takes {} bytes, over the limit of {}", budget.map_bytes, limit));
  }
  if (options.max_insns_per_frame && budget.cold.mean > *options.max_insns_per_frame) {
    breaches.push_back(
        fmt::format("a frame takes a mean of {:.1f} instructions, over the limit of {}",
                    budget.cold.mean, *options.max_insns_per_frame));
  }
  if (options.min_frames && budget.max_frames < *options.min_frames) {
    breaches.push_back(fmt::format("stacks end at {} frames, short of {}", budget.max_frames,
                                   *options.min_frames));
  }
  return breaches;
}

void write_rounded(Json& json, const char* key, double value) {
  json.attributeBegin(key);
  json.rawValue(fmt::format("{:.2f}", value));
  json.attributeEnd();
}

void write_cost(Json& json, const char* key, const Cost& cost) {
  json.attributeObject(key, [&] {
    write_rounded(json, "mean", cost.mean);
    json.attribute("p99", cost.p99);
    json.attribute("max", cost.max);
  });
}

std::string as_json(const std::string& path, const Budget& budget,
                    const std::vector<std::string>& breaches) {
  return json_line([&](Json& json) {
    json.attribute("file", json_text(path));
    json.attribute("profile", "unspool");
    json.attribute("fits", breaches.empty());
    if (!breaches.empty()) json.attribute("reason", breaches.front());
    json.attribute("map_bytes", budget.map_bytes);
    json.attribute("workspace_bytes_per_cpu", budget.workspace_bytes);
    json.attribute("unsupported_rows", budget.unsupported_rows);
    json.attribute("max_frames", budget.max_frames);
    write_cost(json, "insns_per_frame", budget.cold);
    write_cost(json, "insns_per_frame_warm", budget.warm);
    write_rounded(json, "helper_calls_per_frame", budget.cold.helper_calls);
    json.attribute("program_insns", budget.program_insns);
    json.attributeArray("costliest", [&] {
      for (const CostlyFunction& function : budget.costliest) {
        json.object([&] {
          json.attribute("address", hex(function.address));
          json.attribute("function", function.name.empty() ? nullptr : json_text(function.name));
          json.attribute("insns", function.instructions);
        });
      }
    });
  });
}

std::string as_text(const std::string& path, const Budget& budget,
                    const std::vector<std::string>& breaches) {
  const auto cost = [](const char* label, const Cost& each) {
    return fmt::format("  {:<18}mean {:.1f}, p99 {}, max {} instructions\n", label, each.mean,
                       each.p99, each.max);
  };
  std::string text =
      fmt::format("{}: {}\n", printable(path), breaches.empty() ? "fits" : "does not fit");
  for (const std::string& breach : breaches) text += fmt::format("  error: {}\n", breach);
  text += cost("a frame, cold", budget.cold) + cost("a frame, warm", budget.warm);
  text += fmt::format("  helper calls      {:.2f} a frame\n", budget.cold.helper_calls);
  text += fmt::format("  map memory        {}, and {} for each CPU\n",
                      counted(budget.map_bytes, "byte"), counted(budget.workspace_bytes, "byte"));
  text += fmt::format("  program           {}, up to {}\n",
                      counted(budget.program_insns, "instruction"),
                      counted(budget.max_frames, "frame"));
  text += fmt::format("  unsupported rows  {}\n", budget.unsupported_rows);
  for (const CostlyFunction& function : budget.costliest) {
    text += fmt::format(
        "  {:<18}{:>5} at {:#x} {}\n", &function == budget.costliest.data() ? "costliest" : "",
        function.instructions, function.address, printable(demangled(function.name)));
  }
  return text;
}

Exit run(const Options& options, const std::string& format) {
  return for_each_input(options.inputs, [&](const File& file) {
    const TableInput input(file, options.table);
    const Budget budget = budget_for(input.sidecar(), input.binary());
    const std::vector<std::string> breaches = breaches_of(options, budget);
    return Outcome{format == "json" ? as_json(file.path, budget, breaches)
                                    : as_text(file.path, budget, breaches),
                   input.warnings(), breaches.empty() ? Exit::ok : Exit::gate_failed};
  });
}

}  // namespace

Command budget_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "budget",
      .summary = "Work out what unwinding a binary costs in eBPF",
      .example = "unspool budget /lib/x86_64-linux-gnu/libc.so.6 --max-insns-per-frame 210",
      .options =
          std::vector<Option>{
              {"INPUT",
               &options->inputs,
               "Binaries, sidecars, or directories of binaries",
               "",
               {},
               true},
              {"--max-bytes", &options->max_bytes, "Fail if the table takes more map memory", "N"},
              {"--max-insns-per-frame", &options->max_insns_per_frame,
               "Fail if a cold frame's mean is higher", "N"},
              {"--min-frames", &options->min_frames, "Fail if stacks are cut off sooner", "N"}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
