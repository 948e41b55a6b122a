#include "report/difference.h"

#include <map>
#include <set>

#include "emulator/check.h"
#include "emulator/shape.h"
#include "formats/pieces.h"

namespace unspool {
namespace {

enum class Coverage : uint8_t { none, some, all };

struct Function {
  Range range;
  std::string_view name;
  bool thumb;
  Coverage coverage;
};

Coverage coverage_of(const Sidecar& sidecar, Range range) {
  uint64_t usable = 0;
  sidecar.for_each_row(range, [&](Range row, uint32_t opcode) {
    if (sidecar.opcodes()[opcode].command != UWT_UNSUPPORTED) usable += row.size();
  });
  return usable == 0 ? Coverage::none : (usable == range.size() ? Coverage::all : Coverage::some);
}

// Symbols, then the entries and the code without rows that no symbol names.
std::vector<Function> functions_of(const Build& build) {
  std::vector<Function> functions;
  const Binary& binary = build.binary;
  for (const Symbol& symbol : binary.symbols()) {
    const bool is_code = symbol.kind == Symbol::Kind::function &&
                         find_containing(binary.elf().code(), symbol.range.begin) != nullptr;
    if (!is_code || symbol.range.empty() || binary.function_at(symbol.range.begin) != &symbol)
      continue;
    functions.push_back(
        {symbol.range, symbol.name, symbol.thumb, coverage_of(build.sidecar, symbol.range)});
  }
  const auto add_unnamed = [&](Range range) {
    const Symbol* symbol = binary.function_at(range.begin);
    if (symbol != nullptr && !symbol->range.empty()) return;
    functions.push_back({range, symbol == nullptr ? "" : symbol->name, binary.arch().has_thumb,
                         coverage_of(build.sidecar, range)});
  };
  const Pieces pieces(binary.sources());
  for (size_t i = 0; i < pieces.size(); ++i) add_unnamed(pieces[i].range);
  for (const Fault& fault : check(binary).faults) {
    if (fault.verdict() == Verdict::no_cfi) add_unnamed(fault.function);
  }
  return functions;
}

std::set<std::string_view> names_in(const std::vector<Function>& functions) {
  std::set<std::string_view> names;
  for (const Function& function : functions) names.insert(function.name);
  names.erase("");
  return names;
}

// Several functions may have one name or shape. Those that are covered alike are taken to be the
// same, and the rest are paired in order.
void compare_group(std::vector<Function> before, std::vector<Function> after,
                   Difference& difference) {
  for (const Coverage coverage : {Coverage::none, Coverage::some, Coverage::all}) {
    const auto alike = std::min(std::ranges::count(before, coverage, &Function::coverage),
                                std::ranges::count(after, coverage, &Function::coverage));
    for (std::vector<Function>* side : {&before, &after}) {
      auto left = alike;
      std::erase_if(*side,
                    [&](const Function& each) { return each.coverage == coverage && left-- > 0; });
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
  std::map<std::pair<std::string_view, uint64_t>, std::array<std::vector<Function>, 2>> groups;
  for (const size_t side : {0, 1}) {
    const std::set<std::string_view> other_names = names_in(functions[1 - side]);
    Decoder decoder(builds[side].binary.arch());
    for (const Function& function : functions[side]) {
      decoder.trim();
      const bool by_name = other_names.contains(function.name);
      const uint64_t shape =
          by_name ? 0
                  : shape_of(decoder, builds[side].binary.elf(), function.range, function.thumb);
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
