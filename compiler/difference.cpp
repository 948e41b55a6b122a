#include "compiler/difference.h"

#include <map>
#include <set>

#include "emulator/check/function_check.h"
#include "emulator/explain/code_hash.h"
#include "formats/entry_map.h"

namespace unspool {
namespace {

enum class Coverage : uint8_t { none, some, all };

struct CoveredCode {
  Range range;
  std::string_view name;
  Mode mode;
  Coverage coverage;
};

// Sorted, and joined where they touch.
std::vector<Range> usable_ranges(const Sidecar& sidecar) {
  std::vector<Range> ranges;
  sidecar.for_each_row(kEveryAddress, [&](Range row, uint32_t opcode) {
    if (sidecar.opcodes()[opcode].command == UWT_UNSUPPORTED) return;
    if (ranges.empty() || ranges.back().end != row.begin) ranges.push_back(row);
    ranges.back().end = row.end;
  });
  return ranges;
}

Coverage coverage_of(std::span<const Range> usable, Range range) {
  const auto first = std::ranges::upper_bound(usable, range.begin, {}, &Range::end);
  if (first == usable.end() || first->begin >= range.end) return Coverage::none;
  return range.clipped_to(*first) == range ? Coverage::all : Coverage::some;
}

// The code without rows, cut where its functions seem to start.
std::vector<Range> functions_without_rows(const Program& program) {
  constexpr uint64_t kFunctionAlignment = 16;
  Image image(program);
  const CheckPlan no_tables;
  const Discovery found = discover_in_gaps(image, checking(image, no_tables));
  std::vector<Range> functions;
  for (const Segment& code : program.code()) {
    for (const Range bare : image.holes_in(code.range, found.data)) {
      std::set<Address> cuts(std::ranges::upper_bound(found.starts, bare.begin),
                             std::ranges::lower_bound(found.starts, bare.end));
      // Only its callers could show that code which never returns is a function.
      for (const Range unreached : image.holes_in(bare, found.code)) {
        if (unreached.begin % kFunctionAlignment == 0) cuts.insert(unreached.begin);
      }
      cuts.insert(bare.end);
      for (Address begin = bare.begin; const Address end : cuts) {
        if (begin < end) functions.push_back({std::exchange(begin, end), end});
      }
    }
  }
  return functions;
}

// Symbols, then the entries and the code without rows that no symbol names.
std::vector<CoveredCode> functions_of(const Build& build) {
  std::vector<CoveredCode> functions;
  const Program& program = build.program;
  const std::vector<Range> usable = usable_ranges(build.sidecar);
  for (const Symbol& symbol : program.symbols()) {
    const bool is_code = symbol.kind == Symbol::Kind::function &&
                         find_containing(program.code(), symbol.range.begin) != nullptr;
    if (!is_code || symbol.range.empty() || program.function_at(symbol.range.begin) != &symbol)
      continue;
    functions.push_back(
        {symbol.range, symbol.name, symbol.mode, coverage_of(usable, symbol.range)});
  }
  const auto add_unnamed = [&](Range range) {
    const Symbol* symbol = program.function_at(range.begin);
    if (symbol != nullptr && !symbol->range.empty()) return;
    functions.push_back({range, symbol == nullptr ? "" : symbol->name,
                         program.arch().modes().front(), coverage_of(usable, range)});
  };
  const EntryMap extents(program.sources());
  for (size_t i = 0; i < extents.size(); ++i) add_unnamed(extents[i].range);
  std::ranges::for_each(functions_without_rows(program), add_unnamed);
  return functions;
}

std::set<std::string_view> names_in(const std::vector<CoveredCode>& functions) {
  std::set<std::string_view> names;
  for (const CoveredCode& function : functions) names.insert(function.name);
  names.erase("");
  return names;
}

// Several functions may have one name or shape. Those that are covered alike are taken to be the
// same, and the rest are paired in order.
void compare_group(std::vector<CoveredCode> before, std::vector<CoveredCode> after,
                   Difference& difference) {
  for (const Coverage coverage : {Coverage::none, Coverage::some, Coverage::all}) {
    const auto alike = std::min(std::ranges::count(before, coverage, &CoveredCode::coverage),
                                std::ranges::count(after, coverage, &CoveredCode::coverage));
    for (std::vector<CoveredCode>* side : {&before, &after}) {
      auto left = alike;
      std::erase_if(
          *side, [&](const CoveredCode& each) { return each.coverage == coverage && left-- > 0; });
    }
  }
  const size_t pairs = std::min(before.size(), after.size());
  for (size_t i = 0; i < pairs; ++i) {
    (after[i].coverage < before[i].coverage ? difference.lost : difference.gained)
        .push_back({std::string(after[i].name), after[i].range.begin});
  }
  difference.removed += before.size() - pairs;
  difference.added += after.size() - pairs;
}

}  // namespace

Difference compare_builds(Build old_build, Build new_build) {
  const std::array builds{old_build, new_build};
  const std::array functions{functions_of(old_build), functions_of(new_build)};
  std::map<std::pair<std::string_view, uint64_t>, std::array<std::vector<CoveredCode>, 2>> groups;
  for (const size_t side : {0, 1}) {
    const std::set<std::string_view> other_names = names_in(functions[1 - side]);
    Decoder decoder(builds[side].program);
    for (const CoveredCode& function : functions[side]) {
      decoder.trim();
      const bool by_name = other_names.contains(function.name);
      const uint64_t shape =
          by_name ? 0 : code_hash(decoder, builds[side].program, function.range, function.mode);
      groups[{by_name ? function.name : "", shape}][side].push_back(function);
    }
  }
  Difference difference;
  for (auto& [key, group] : groups)
    compare_group(std::move(group[0]), std::move(group[1]), difference);
  std::ranges::sort(difference.lost, {}, &ChangedFunction::address);
  std::ranges::sort(difference.gained, {}, &ChangedFunction::address);
  return difference;
}

}  // namespace unspool
