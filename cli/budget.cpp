#include "verifier/budget.h"

#include "cli/budget_load.h"
#include "cli/output.h"
#include "verifier/peer_budget.h"
#include "loader/own_stack.h"

namespace unspool::cli {
namespace {

constexpr const char* kOwnProfile = "unspool";

struct Options {
  std::vector<std::string> inputs;
  std::vector<std::string> profiles;
  std::vector<std::string> programs;
  std::string against;
  std::string kernel{known_kernels().front().version};
  bool measure = false;
  std::optional<uint64_t> max_bytes;
  std::optional<double> max_insns_per_frame;
  std::optional<uint64_t> min_frames;
  TableOptions table;
};

void limit_bytes(Judgement& judgement, uint64_t bytes, std::optional<uint64_t> limit) {
  if (!limit || bytes <= *limit) return;
  judgement.refuse(fmt::format("the table takes {} bytes, over the limit of {}", bytes, *limit));
}

void require_frames(Judgement& judgement, uint32_t frames, std::optional<uint64_t> wanted) {
  if (frames >= wanted.value_or(0)) return;
  judgement.refuse(fmt::format("stacks end at {} frames, short of {}", frames, *wanted));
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

// The fields that every profile has, then its own.
std::string profile_json(const File& file, std::string_view profile, const Judgement& judgement,
                         FunctionRef<void(Json&)> write_fields) {
  return json_line([&](Json& json) {
    json.attribute("file", json_text(file.path));
    json.attribute("profile", json_text(profile));
    judgement.write(json);
    write_fields(json);
  });
}

Outcome budget_ours(const Options& options, const File& file, bool as_json) {
  const Kernel& kernel = find_kernel(options.kernel);
  const TableInput input(file, options.table);
  const Budget budget = budget_for(input.sidecar(), input.binary(), kernel);
  Judgement judgement = judge(budget.load);
  limit_bytes(judgement, budget.map_bytes,
              std::min(options.max_bytes.value_or(kMaxArenaLimit), kMaxArenaLimit));
  require_frames(judgement, budget.max_frames, options.min_frames);
  if (options.max_insns_per_frame && budget.cold.mean > *options.max_insns_per_frame) {
    judgement.refuse(
        fmt::format("a frame takes a mean of {:.1f} instructions, over the limit of {}",
                    budget.cold.mean, *options.max_insns_per_frame));
  }
  std::optional<Measurement> measured;
  if (options.measure) measured = measure_unwinder(budget.map_bytes);

  const auto write = [&](Json& json) {
    write_budget(json, kernel, budget);
    if (measured) write_measured(json, measured->load, measured->ns_per_frame);
  };
  return {as_json ? profile_json(file, kOwnProfile, judgement, write)
                  : judgement.text(file.path) + describe_budget(kernel, budget) +
                        (measured ? describe_measured(measured->load, measured->ns_per_frame) : ""),
          input.warnings(), judgement.exit};
}

void write_peer(Json& json, const Profile& profile, const PeerBudget& budget) {
  json.attribute("version", json_text(profile.version));
  json.attribute("max_frames", profile.max_frames);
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

std::string describe_peer(const Profile& profile, const PeerBudget& budget) {
  if (!budget.refusal.empty()) return "";
  std::string text = labelled("stacks", "up to " + counted(profile.max_frames, "frame"));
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

Outcome budget_peer(const Options& options, const File& file, const Profile& profile,
                    bool as_json) {
  const PeerBudget budget = peer_budget_for(profile, open_binary(file, options.table.debug));
  Judgement judgement;
  if (!budget.refusal.empty()) judgement.refuse(budget.refusal);
  require_frames(judgement, profile.max_frames, options.min_frames);
  limit_bytes(judgement, budget.map_bytes.value_or(0), options.max_bytes);
  const bool gate_unknown = options.max_insns_per_frame || (options.max_bytes && !budget.map_bytes);
  if (gate_unknown && judgement.exit == Exit::ok) {
    judgement = {
        Exit::bad_input, std::nullopt, {"a limit was set on a figure that this profile lacks"}};
  }
  return {as_json ? profile_json(file, profile.name, judgement,
                                 [&](Json& json) { write_peer(json, profile, budget); })
                  : judgement.text(fmt::format("{}, in {}", file.path, profile.version)) +
                        describe_peer(profile, budget),
          {},
          judgement.exit};
}

Outcome budget_profiles(const Options& options, const File& file, bool as_json) {
  if (options.profiles.empty()) return budget_ours(options, file, as_json);
  Outcome all;
  for (const std::string& name : options.profiles) {
    const auto peer = std::ranges::find(peer_profiles(), name, &Profile::name);
    const Outcome one = name == kOwnProfile ? budget_ours(options, file, as_json)
                                            : budget_peer(options, file, *peer, as_json);
    all.text += one.text;
    all.exit = std::max(all.exit, one.exit);
    std::ranges::copy(one.warnings, std::back_inserter(all.warnings));
  }
  return all;
}

Exit run(const Options& options, bool as_json) {
  const Kernel& kernel = find_kernel(options.kernel);
  if (options.inputs.empty() == options.programs.empty()) {
    fail("budget needs either an INPUT or --program FILE.bpf.o");
  }
  if (options.measure) {
    const std::string missing = missing_bpf_privileges();
    if (!missing.empty()) fail("--measure: {}", missing);
  }
  if (options.programs.empty()) {
    if (!options.against.empty()) fail("--against needs --program");
    return for_each_input(
        options.inputs, [&](const File& file) { return budget_profiles(options, file, as_json); });
  }
  if (options.max_bytes || options.max_insns_per_frame || options.min_frames ||
      !options.profiles.empty()) {
    fail("profiles and limits on tables apply to an INPUT, not to --program");
  }
  std::optional<BpfObject> old;
  if (!options.against.empty()) {
    old = in_context(options.against, [&] { return read_bpf_object(map_file(options.against)); });
  }
  const ProgramRequest request{kernel, old ? &*old : nullptr, options.measure, as_json};
  return for_each_input(options.programs,
                        [&](const File& file) { return budget_programs(file, request); });
}

}  // namespace

Command budget_command() {
  const auto options = std::make_shared<Options>();
  std::vector<std::string> profiles{kOwnProfile};
  for (const Profile& profile : peer_profiles()) profiles.emplace_back(profile.name);
  return {
      .name = "budget",
      .summary = "Work out what unwinding a binary, or loading a program, costs in eBPF",
      .example = "unspool budget /lib/x86_64-linux-gnu/libc.so.6 --max-insns-per-frame 210",
      .options =
          std::vector<Option>{
              {"INPUT", &options->inputs, "Binaries, sidecars, or directories of binaries"},
              {"--profile", &options->profiles, "Whose unwinder; the default is ours", "",
               profiles},
              {"--program", &options->programs, "Judge the programs in an eBPF object",
               "FILE.bpf.o"},
              {"--against", &options->against, "Show what changed since this object", "OLD.bpf.o"},
              {"--kernel", &options->kernel,
               "The verifier to model; the default is " + options->kernel, "VERSION"},
              {"--measure", &options->measure, "Also load into the running kernel; needs root"},
              {"--max-bytes", &options->max_bytes, "Fail if the table takes more map memory", "N"},
              {"--max-insns-per-frame", &options->max_insns_per_frame,
               "Fail if a cold frame's mean is higher", "N"},
              {"--min-frames", &options->min_frames, "Fail if stacks are cut off sooner", "N"}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format == "json"); },
  };
}

}  // namespace unspool::cli
