#include "compiler/difference.h"

#include <set>
#include <unordered_set>

#include "emulator/check/function_check.h"
#include "emulator/explain/code_hash.h"
#include "formats/entry_map.h"

namespace unspool {
namespace {

enum class Coverage : uint8_t { none, some, all };

struct Likeness {
  uint64_t shape = 0;
  std::string_view name{};
  auto operator<=>(const Likeness&) const = default;
};

struct CoveredCode {
  Range range;
  std::string_view name;
  Mode mode;
  Coverage coverage;
  Likeness identity{};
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

std::unordered_set<std::string_view> names_in(const std::vector<CoveredCode>& functions) {
  std::unordered_set<std::string_view> names;
  for (const CoveredCode& function : functions) {
    if (!function.name.empty()) names.insert(function.name);
  }
  return names;
}

// A function is known by its name if the other build has that too, and otherwise by its shape.
void identify(std::vector<CoveredCode>& functions, const Program& program,
              const std::unordered_set<std::string_view>& other_names) {
  constexpr size_t kFunctionsPerTask = 256;
  PerWorker<Decoder> decoders;
  parallel_for((functions.size() + kFunctionsPerTask - 1) / kFunctionsPerTask,
               [&](size_t task, unsigned worker) {
                 Decoder& decoder = decoders.get(worker, program);
                 for (CoveredCode& each : std::span(functions).subspan(task * kFunctionsPerTask) |
                                              std::views::take(kFunctionsPerTask)) {
                   decoder.trim();
                   if (other_names.contains(each.name)) {
                     each.identity.name = each.name;
                   } else {
                     each.identity.shape = code_hash(decoder, program, each.range, each.mode);
                   }
                 }
               });
  std::ranges::stable_sort(functions, {}, &CoveredCode::identity);
}

std::vector<CoveredCode> take_group(std::span<const CoveredCode>& rest, const Likeness& identity) {
  const auto end = std::ranges::find_if(
      rest, [&](const CoveredCode& each) { return each.identity != identity; });
  std::vector<CoveredCode> group(rest.begin(), end);
  rest = rest.subspan(group.size());
  return group;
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
  std::vector<CoveredCode> before = functions_of(old_build);
  std::vector<CoveredCode> after = functions_of(new_build);
  identify(before, old_build.program, names_in(after));
  identify(after, new_build.program, names_in(before));

  Difference difference;
  std::span<const CoveredCode> old_rest = before;
  std::span<const CoveredCode> new_rest = after;
  while (!old_rest.empty() || !new_rest.empty()) {
    const bool is_old_first =
        new_rest.empty() || (!old_rest.empty() && old_rest[0].identity < new_rest[0].identity);
    const Likeness next = (is_old_first ? old_rest : new_rest)[0].identity;
    compare_group(take_group(old_rest, next), take_group(new_rest, next), difference);
  }
  std::ranges::sort(difference.lost, {}, &ChangedFunction::address);
  std::ranges::sort(difference.gained, {}, &ChangedFunction::address);
  return difference;
}

}  // namespace unspool
