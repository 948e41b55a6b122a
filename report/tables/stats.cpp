#include "report/tables/stats.h"

#include <map>

#include "base/json.h"
#include "base/text.h"
#include "compiler/safepoint_table.h"

namespace unspool {

void print_stats(const std::string& path, const Sidecar& sidecar, bool json, const Sink& print) {
  constexpr std::array<const char*, UWT_SAFEPOINTS> kSectionNames{
      "build_id", "spans", "pages", "keys", "tails", "patterns", "chains", "opcodes", "moves"};
  const uwt_header& header = sidecar.header();
  std::vector<std::pair<const char*, uint64_t>> parts{{"header", header.size}};
  for (unsigned kind = 0; kind < kSectionNames.size(); ++kind) {
    parts.emplace_back(kSectionNames[kind],
                       sidecar.section(static_cast<uwt_section_kind>(kind)).size());
  }
  if (safepoint_bytes(sidecar) > 0) parts.emplace_back("safepoints", safepoint_bytes(sidecar));
  for (const auto& [name, size] : parts | std::views::drop(1)) parts.front().second -= size;
  std::map<std::string_view, uint64_t> unsupported;
  sidecar.for_each_row(kEveryAddress, [&](Range /*range*/, uint32_t id) {
    const uwt_opcode& opcode = sidecar.opcodes()[id];
    if (opcode.command == UWT_UNSUPPORTED)
      ++unsupported[name_of(static_cast<Unsupported>(opcode.base))];
  });
  const uint64_t entries = sidecar.section(UWT_TAILS).size();
  const uint64_t patterns = sidecar.array<uint64_t>(UWT_PATTERNS).size();
  const uint64_t page_bytes = uint64_t{1} << (header.page_shift + header.code_shift);

  if (json) {
    return print(json_line([&](Json& out) {
      out.attribute("file", json_text(path));
      out.attribute("bytes", header.size);
      out.attribute("rows", header.rows);
      out.attribute("entries", entries);
      out.attribute("patterns", patterns);
      out.attribute("opcodes", sidecar.opcodes().size());
      out.attribute("page_bytes", page_bytes);
      out.attributeObject("sections", [&] {
        for (const auto& [name, size] : parts) out.attribute(name, size);
      });
      out.attributeObject("unsupported", [&] {
        for (const auto& [reason, count] : unsupported) out.attribute(reason, count);
      });
    }));
  }
  print(fmt::format("{}: {} as {} entries, {} and {}, in pages of {}\n", printable(path),
                    counted(header.rows, "row"), entries, counted(patterns, "pattern"),
                    counted(sidecar.opcodes().size(), "opcode"), counted(page_bytes, "byte")));
  parts.emplace_back("total", header.size);
  for (const auto& [name, size] : parts) {
    print(fmt::format("  {:<10}{:>10} bytes {:>5.1f}%\n", name, size,
                      100.0 * static_cast<double>(size) / header.size));
  }
  for (const auto& [reason, count] : unsupported) {
    print(fmt::format("  {}: {}\n", counted(count, "unsupported row"), reason));
  }
}

}  // namespace unspool
