#include "report/tables/listing.h"

#include "base/json.h"
#include "base/text.h"
#include "emulator/explain/listing.h"
#include "formats/object/linked_objects.h"

namespace unspool {

void print_listing(const Binary& program, Range range, bool json, const Sink& print) {
  const Arch& arch = program.arch();
  const auto describe = [&](const std::optional<Row>& row) {
    return row ? describe_row(arch, *row, arch.callee_saved) : "none";
  };
  std::string last_stated;
  std::string last_derived;
  if (!json)
    print(fmt::format("  {:<10}{:<42}{:<52}{}\n", "address", "instruction", "stated", "derived"));
  list_instructions(program, range, [&](ListingLine line) {
    const LinkedObjects* objects = program.objects();
    const auto place = objects == nullptr ? std::nullopt : objects->place_of(line.range.begin);
    if (place) {
      line.text = objects->with_own_addresses(line.text, line.range.begin);
      line.range = {place->offset, place->offset + line.range.size()};
    }
    const std::string stated = describe(line.stated);
    const std::string derived = describe(line.derived);
    if (json) {
      return print(json_line([&](Json& out) {
        if (place) out.attribute("section", json_text(objects->section_at(*place).name));
        out.attribute("address", hex(line.range.begin));
        out.attribute("end", hex(line.range.end));
        out.attribute("instruction", json_text(line.text));
        out.attribute("stated", stated);
        out.attribute("derived", derived);
        out.attribute("wrong", line.is_wrong);
      }));
    }
    // A row is shown where it changes.
    const bool is_new = stated != last_stated || derived != last_derived;
    const std::string text =
        fmt::format("{} {:<9x} {:<41} {:<51} {}", line.is_wrong ? '>' : ' ', line.range.begin,
                    line.text, is_new ? stated : "", is_new ? derived : "");
    print(text.substr(0, text.find_last_not_of(' ') + 1) + '\n');
    last_stated = stated;
    last_derived = derived;
  });
}

}  // namespace unspool
