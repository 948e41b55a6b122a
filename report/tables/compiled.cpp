#include "report/tables/compiled.h"

#include "base/json.h"
#include "base/text.h"
#include "compiler/safepoint_table.h"

namespace unspool {

std::string as_json(const File& file, const Stored& stored) {
  const Sidecar& sidecar = stored.compiled.sidecar;
  const uwt_header& header = sidecar.header();
  return json_line([&](Json& json) {
    write_input(json, file.path, file.member);
    json.attribute("output", json_text(stored.path));
    json.attribute("arch", json_text(sidecar.arch().name));
    json.attribute("build_id", to_hex(sidecar.section(UWT_BUILD_ID)));
    if ((header.flags & UWT_ID_IS_CONTENT_HASH) != 0) json.attribute("content_hash", true);
    json.attribute("bytes", header.size);
    json.attribute("functions", header.functions);
    json.attribute("rows", header.rows);
    json.attribute("unsupported_rows", header.unsupported_rows);
    json.attribute("repaired_functions", header.repaired_functions);
    json.attribute("safepoints", safepoint_count(sidecar));
    json.attribute("safepoint_bytes", safepoint_bytes(sidecar));
    json.attribute("reused", stored.reused);
  });
}

std::string as_text(const Stored& stored) {
  const uwt_header& header = stored.compiled.sidecar.header();
  std::string text =
      fmt::format("{}: {} for {} of {} ({})", printable(stored.path), counted(header.size, "byte"),
                  counted(header.rows, "row"), counted(header.functions, "function"),
                  stored.compiled.sidecar.arch().name);
  if (header.unsupported_rows > 0)
    text += ", " + counted(header.unsupported_rows, "unsupported row");
  if (header.repaired_functions > 0)
    text += ", " + counted(header.repaired_functions, "repaired function");
  if (const size_t count = safepoint_count(stored.compiled.sidecar); count > 0)
    text += ", " + counted(count, "stack-map record");
  return text + (stored.reused ? ", already in the store\n" : "\n");
}

}  // namespace unspool
