#include "verifier/budget.h"

#include "loader/deployment.h"

namespace unspool {
namespace {

std::vector<CostlyFunction> costliest_of(std::vector<RowCost> rows, const Binary* binary) {
  constexpr size_t kFunctionsToName = 5;
  constexpr size_t kRowsToConsider = 256;
  const auto end = rows.begin() + static_cast<ptrdiff_t>(std::min(rows.size(), kRowsToConsider));
  std::ranges::partial_sort(
      rows, end, {}, [](const RowCost& row) { return std::pair(~row.instructions, row.address); });
  std::vector<CostlyFunction> functions;
  for (auto row = rows.begin(); row != end && functions.size() < kFunctionsToName; ++row) {
    const Symbol* symbol = binary == nullptr ? nullptr : binary->function_at(row->address);
    if (symbol != nullptr && std::ranges::count(functions, symbol->name, &CostlyFunction::name) > 0)
      continue;
    functions.push_back(
        {row->address, std::string(symbol == nullptr ? "" : symbol->name), row->instructions});
  }
  return functions;
}

}  // namespace

bool lacks_rows(const Program& program) {
  const std::vector<Range> stubs = program.stub_sections();
  const auto is_for_stubs = [&](const Entry& entry) {
    return std::ranges::any_of(stubs, [&](Range each) { return each.contains(entry.range.begin); });
  };
  for (const RowSource* source : program.sources()) {
    if (!std::ranges::all_of(source->entries(), is_for_stubs)) return false;
  }
  return !program.code().empty();
}

Budget budget_for(const Sidecar& sidecar, const Binary* binary, const Kernel& kernel) {
  constexpr uint64_t kPageSize = 4096;
  const uint64_t bytes = arena_bytes_for(sidecar);
  FrameCosts costs = measure_frame_costs(sidecar);
  const BpfObject object = unwinder_object(bytes);
  const BpfProgram& program = object.program("on_sample");
  return {.map_bytes = bytes + -bytes % kPageSize,
          .workspace_bytes = sizeof(uwt_workspace),
          .unsupported_rows = sidecar.header().unsupported_rows,
          .lacks_rows = binary == nullptr
                            ? sidecar.header().rows == 0
                            : sidecar.header().repaired_functions == 0 && lacks_rows(*binary),
          .max_frames = UWT_MAX_FRAMES,
          .program_insns = static_cast<uint32_t>(program.instructions.size()),
          .load = estimate_load(kernel, object, program),
          .cold = costs.cold,
          .warm = costs.warm,
          .costliest = costliest_of(std::move(costs.rows), binary)};
}

}  // namespace unspool
