#include "cli/inputs.h"
#include "cli/output.h"
#include "verifier/frame_cost.h"
namespace unspool::cli {
Command budget_command() {
  auto in = std::make_shared<std::vector<std::string>>();
  auto t = std::make_shared<TableOptions>();
  return {.name="budget", .summary="", .example="", .options=std::vector<Option>{{"INPUT", in.get(), ""}} + t->all_options(),
   .run=[in,t](const std::string&){ return for_each_input(*in, [&](const File& f){ TableInput i(f,*t); auto c=measure_frame_costs(i.sidecar());
     return Outcome{fmt::format("{} cold {:.1f} {} {} warm {:.1f} {} {} h {:.2f}\n", f.path, c.cold.mean,c.cold.p99,c.cold.max,c.warm.mean,c.warm.p99,c.warm.max,c.cold.helper_calls)};});}};
}
}
