#include "cli/inputs.h"
#include "cli/output.h"
#include "compiler/difference.h"
#include "verifier/frame_cost.h"

namespace unspool::cli {
namespace {

struct Options {
  std::array<std::string, 2> paths;
  TableOptions table;
};

struct Figure {
  const char* key;
  const char* label;
  std::array<double, 2> values;
};

std::string as_json(const Options& options, const Difference& difference,
                    std::span<const Figure> figures) {
  return json_line([&](Json& json) {
    json.attribute("old", json_text(options.paths[0]));
    json.attribute("new", json_text(options.paths[1]));
    for (const auto& [key, functions] :
         {std::pair("lost", &difference.lost), {"gained", &difference.gained}}) {
      json.attributeArray(key, [&] {
        for (const ChangedFunction& each : *functions) {
          json.value(
              llvm::json::Object{{"function", each.name.empty() ? nullptr : json_text(each.name)},
                                 {"address", hex(each.address)}});
        }
      });
    }
    json.attribute("added_functions", difference.added);
    json.attribute("removed_functions", difference.removed);
    for (const Figure& figure : figures) {
      json.attributeBegin(figure.key);
      json.rawValue(fmt::format(R"({{"old":{},"new":{}}})", figure.values[0], figure.values[1]));
      json.attributeEnd();
    }
  });
}

std::string as_text(const Difference& difference, std::span<const Figure> figures) {
  std::string text;
  for (const auto& [what, functions] :
       {std::pair("lost rules:  ", &difference.lost), {"gained rules:", &difference.gained}}) {
    for (const ChangedFunction& each : *functions)
      text += fmt::format("{} {:#x} {}\n", what, each.address, printable(demangled(each.name)));
  }
  text += fmt::format("{} lost rules and {} gained them; {} added, {} removed\n",
                      counted(difference.lost.size(), "function"), difference.gained.size(),
                      difference.added, difference.removed);
  for (const auto& [key, label, values] : figures) {
    text += fmt::format("  {:<22}{:>10} -> {:<10} ({:+.6g})\n", label, values[0], values[1],
                        values[1] - values[0]);
  }
  return text;
}

Exit run(const Options& options, const std::string& format) {
  const std::array inputs{open_table(options.paths[0], options.table),
                          open_table(options.paths[1], options.table)};
  for (const size_t side : {0, 1}) {
    if (inputs[side].binary() == nullptr)
      fail("{}: a sidecar does not say where its functions are; pass the ELF file",
           options.paths[side]);
  }
  if (&inputs[0].sidecar().arch() != &inputs[1].sidecar().arch())
    fail("{} and {} are for different architectures", options.paths[0], options.paths[1]);
  const Difference difference = compare_builds({*inputs[0].binary(), inputs[0].sidecar()},
                                               {*inputs[1].binary(), inputs[1].sidecar()});
  const auto both = [&](auto&& measure) {
    std::array<double, 2> values{};
    for (const size_t side : {0, 1})
      values[side] =
          in_context(options.paths[side], [&] { return measure(inputs[side].sidecar()); });
    return values;
  };
  const std::array figures{
      Figure{"bytes", "sidecar bytes",
             both([](const Sidecar& each) { return each.header().size; })},
      Figure{"rows", "rows", both([](const Sidecar& each) { return each.header().rows; })},
      Figure{"unsupported_rows", "unsupported rows",
             both([](const Sidecar& each) { return each.header().unsupported_rows; })},
      Figure{"insns_per_frame", "instructions a frame", both([](const Sidecar& each) {
               return std::round(measure_frame_costs(each).cold.mean * 10) / 10;
             })}};
  print(format == "json" ? as_json(options, difference, figures) : as_text(difference, figures));
  return difference.lost.empty() ? Exit::ok : Exit::gate_failed;
}

}  // namespace

Command diff_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "diff",
      .summary = "Show which functions lost or gained rules between two builds",
      .example = "unspool diff old/libfoo.so new/libfoo.so",
      .options =
          std::vector<Option>{{"OLD", options->paths.data(), "The earlier binary", "", {}, true},
                              {"NEW", &options->paths[1], "The later one", "", {}, true}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
