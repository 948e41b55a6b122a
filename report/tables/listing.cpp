#include "report/tables/listing.h"

#include <fmt/compile.h>

#include "base/json.h"
#include "base/text.h"
#include "emulator/explain/listing.h"
#include "formats/object/linked_objects.h"

namespace unspool {
namespace {

struct RowTexts {
  std::string stated;
  std::string derived;
  bool operator==(const RowTexts&) const = default;
};

RowTexts describe(const Arch& arch, const ListingRun& run) {
  const auto text = [&](const std::optional<Row>& row) {
    return row ? describe_row(arch, *row, arch.callee_saved) : "none";
  };
  const std::string stated = text(run.stated);
  return {stated, run.derived == run.stated ? stated : text(run.derived)};
}

void add_json(const ListingLine& line, const RowTexts& rows,
              std::optional<std::string_view> section, std::string& out) {
  out += json_line([&](Json& json) {
    if (section) json.attribute("section", json_text(*section));
    json.attribute("address", hex(line.range.begin));
    json.attribute("end", hex(line.range.end));
    json.attribute("instruction", json_text(line.text));
    json.attribute("stated", rows.stated);
    json.attribute("derived", rows.derived);
    json.attribute("wrong", line.is_wrong);
  });
}

// fmt would pad by display width, which takes longer than to disassemble.
void add_column(std::string_view text, size_t width, std::string& out) {
  out += text;
  out.append(width - std::min(text.size(), width - 1), ' ');
}

void add_text(const ListingLine& line, const RowTexts* rows, std::string& out) {
  out += line.is_wrong ? "> " : "  ";
  add_column(fmt::format(FMT_COMPILE("{:x}"), line.range.begin), 10, out);
  add_column(line.text, 42, out);
  if (rows != nullptr) {
    add_column(rows->stated, 52, out);
    out += rows->derived;
  }
  out.resize(out.find_last_not_of(' ') + 1);
  out += '\n';
}

// An object's addresses start again in each section, and so does the table.
Address section_start(const Binary& program, const ListingLine& line) {
  const LinkedObjects* objects = program.objects();
  const auto place = objects != nullptr ? objects->place_of(line.range.begin) : std::nullopt;
  return place ? line.range.begin - place->offset : 0;
}

// What the line before has shown.
struct Shown {
  RowTexts rows;
  std::optional<Address> section_start;
};

Shown shown_by(const Binary& program, const ListingPart& part) {
  return {describe(program.arch(), part.back()), section_start(program, part.back().lines.back())};
}

std::string heading() {
  return fmt::format("  {:<10}{:<42}{:<52}{}\n", "address", "instruction", "stated", "derived");
}

std::string render(const Binary& program, const ListingPart& part, Shown last, bool json) {
  const LinkedObjects* objects = program.objects();
  std::string out;
  for (const ListingRun& run : part) {
    const RowTexts rows = describe(program.arch(), run);
    // A row is shown where it changes.
    bool is_new = rows != std::exchange(last.rows, rows);
    for (ListingLine line : run.lines) {
      const Address start = section_start(program, line);
      if (std::exchange(last.section_start, start).value_or(start) != start && !json) {
        out += heading();
        is_new = true;
      }
      std::optional<std::string_view> section;
      if (const auto place = objects ? objects->place_of(line.range.begin) : std::nullopt) {
        section = objects->section_at(*place).name;
        line.text = objects->with_own_addresses(line.text, line.range.begin);
        line.range = {place->offset, place->offset + line.range.size()};
      }
      if (json) {
        add_json(line, rows, section, out);
      } else {
        add_text(line, std::exchange(is_new, false) ? &rows : nullptr, out);
      }
    }
  }
  return out;
}

}  // namespace

void print_listing(const Binary& program, std::span<const Range> ranges, bool json,
                   const Sink& print) {
  if (!json) print(heading());
  Shown last;
  list_instructions(program, ranges, [&](std::span<const ListingPart> parts) {
    std::vector<std::string> texts(parts.size());
    parallel_for(parts.size(), [&](size_t index, unsigned /*worker*/) {
      const Shown before = index == 0 ? last : shown_by(program, parts[index - 1]);
      texts[index] = render(program, parts[index], before, json);
    });
    for (const std::string& text : texts) print(text);
    last = shown_by(program, parts.back());
  });
}

}  // namespace unspool
