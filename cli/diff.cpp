#include "cli/inputs.h"
#include "cli/output.h"
#include "report/tables/difference.h"
#include "verifier/frame_cost.h"

namespace unspool::cli {
namespace {

struct Options {
  std::array<std::string, 2> paths;
  TableOptions table;
};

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
  const auto figures = [&](size_t side) {
    const Sidecar& table = inputs[side].sidecar();
    const std::string& path = options.paths[side];
    return TableFigures{path, table.header(),
                        in_context(path, [&] { return measure_frame_costs(table).cold.mean; })};
  };
  const BuildComparison comparison{difference, figures(0), figures(1)};
  print(format == "json" ? as_json(comparison) : as_text(comparison, wants_colour()));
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
