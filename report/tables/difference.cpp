#include "report/tables/difference.h"

#include <cmath>

#include "base/json.h"
#include "base/text.h"

namespace unspool {
namespace {

struct Figure {
  const char* key;
  const char* label;
  std::array<double, 2> values;
};

std::array<Figure, 4> figures_of(const BuildComparison& comparison) {
  const auto both = [&](auto uwt_header::* field) {
    return std::array<double, 2>{static_cast<double>(comparison.old_table.header.*field),
                                 static_cast<double>(comparison.new_table.header.*field)};
  };
  const auto to_tenths = [](double value) { return std::round(value * 10) / 10; };
  return {Figure{"bytes", "sidecar bytes", both(&uwt_header::size)},
          Figure{"rows", "rows", both(&uwt_header::rows)},
          Figure{"unsupported_rows", "unsupported rows", both(&uwt_header::unsupported_rows)},
          Figure{"insns_per_frame",
                 "instructions a frame",
                 {to_tenths(comparison.old_table.insns_per_frame),
                  to_tenths(comparison.new_table.insns_per_frame)}}};
}

}  // namespace

std::string as_json(const BuildComparison& comparison) {
  const Difference& difference = comparison.difference;
  return json_line([&](Json& json) {
    json.attribute("old", json_text(comparison.old_table.path));
    json.attribute("new", json_text(comparison.new_table.path));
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
    for (const Figure& figure : figures_of(comparison)) {
      json.attributeBegin(figure.key);
      json.rawValue(fmt::format(R"({{"old":{},"new":{}}})", figure.values[0], figure.values[1]));
      json.attributeEnd();
    }
  });
}

std::string as_text(const BuildComparison& comparison, bool colour) {
  const Difference& difference = comparison.difference;
  std::string text;
  for (const auto& [what, functions] :
       {std::pair(coloured("lost rules:  ", Colour::red, colour), &difference.lost),
        {coloured("gained rules:", Colour::green, colour), &difference.gained}}) {
    for (const ChangedFunction& each : *functions)
      text += fmt::format("{} {:#x} {}\n", what, each.address, printable(demangled(each.name)));
  }
  text += fmt::format("{} lost rules and {} gained them; {} added, {} removed\n",
                      counted(difference.lost.size(), "function"), difference.gained.size(),
                      difference.added, difference.removed);
  for (const auto& [key, label, values] : figures_of(comparison)) {
    text += fmt::format("  {:<22}{:>10} -> {:<10} ({:+.6g})\n", label, values[0], values[1],
                        values[1] - values[0]);
  }
  return text;
}

}  // namespace unspool
