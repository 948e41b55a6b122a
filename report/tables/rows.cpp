#include "report/tables/rows.h"

#include <charconv>

#include "base/json.h"
#include "base/text.h"
#include "formats/object/linked_objects.h"

namespace unspool {
namespace {

const char* kind_of(const uwt_opcode& opcode) {
  switch (opcode.command) {
    case UWT_NONE: return "none";
    case UWT_SIGNAL: return "signal";
    case UWT_END: return "end";
    case UWT_UNSUPPORTED: return "unsupported";
    default: return "rule";
  }
}

void write_fields(Json& json, const Sidecar& sidecar, uint32_t id) {
  const Arch& arch = sidecar.arch();
  const uwt_opcode& opcode = sidecar.opcodes()[id];
  const Row row = sidecar.row_of(id);
  json.attribute("kind", kind_of(opcode));
  if (opcode.command == UWT_NONE) return;
  if (opcode.command == UWT_UNSUPPORTED) {
    json.attribute("reason", json_text(name_of(row.cfa.why_opaque())));
  } else if (opcode.command != UWT_END) {
    json.attribute("cfa", to_string(arch, row.cfa));
    json.attribute("ra", to_string(arch, row.ra));
    json.attributeObject("saved", [&] {
      for (const Register reg : row.moved() & sidecar.tracked()) {
        json.attribute(arch.name_of(reg), to_string(arch, row[reg]));
      }
    });
    if (row.moved().contains(kSp)) json.attribute("sp", to_string(arch, row[kSp]));
    if (row.signed_ra) json.attribute("ra_signed", true);
  }
  if (row.calls_only) json.attribute("calls_only", true);
  json.attribute("source", json_text(name_of(row.source)));
}

std::string in_words(const Sidecar& sidecar, uint32_t id) {
  const Row row = sidecar.row_of(id);
  if (id == 0) return "  none\n";
  return fmt::format("  {}  ({}{})\n", describe_row(sidecar.arch(), row, sidecar.tracked()),
                     name_of(row.source), row.calls_only ? ", at calls only" : "");
}

void append_hex(std::string& text, Address address) {
  std::array<char, 18> digits{'0', 'x'};
  text.append(digits.data(), std::to_chars(&digits[2], digits.end(), address, 16).ptr);
}

}  // namespace

RowPrinter::RowPrinter(const Sidecar& sidecar, bool json, Sink sink, const LinkedObjects* objects)
    : sidecar_(sidecar),
      json_(json),
      sink_(std::move(sink)),
      objects_(objects),
      descriptions_(sidecar.opcodes().size()) {}

Address RowPrinter::start_line(Address address) {
  auto place = objects_ == nullptr ? std::nullopt : objects_->place_of(address);
  // A return address may be just past its section.
  if (objects_ != nullptr && !place) {
    place = objects_->place_of(address - 1);
    if (place) ++place->offset;
  }
  if (!place) {
    if (json_) buffer_ += R"({"address":")";
    append_hex(buffer_, address);
    return 0;
  }
  const std::string& member = objects_->members()[place->member].object.file().member;
  const std::string_view section = objects_->section_at(*place).name;
  if (json_) {
    const std::string object = json_line([&](Json& json) {
      if (!member.empty()) json.attribute("member", json_text(member));
      json.attribute("section", json_text(section));
    });
    buffer_ += object.substr(0, object.rfind('}')) + R"(,"address":")";
  } else {
    buffer_ += printable(fmt::format("{}{}{}+", member, member.empty() ? "" : ":", section));
  }
  append_hex(buffer_, place->offset);
  return address - place->offset;
}

void RowPrinter::print_address(Address address) {
  start_line(address);
  finish_line(sidecar_.lookup(address));
}

void RowPrinter::print_range(Range range, uint32_t opcode) {
  const Address base = start_line(range.begin);
  buffer_ += json_ ? R"(","end":")" : "-";
  append_hex(buffer_, range.end - base);
  finish_line(opcode);
}

void RowPrinter::finish_line(uint32_t opcode) {
  constexpr size_t kBufferSize = 1 << 16;
  std::string& description = descriptions_[opcode];
  if (description.empty() && json_) {
    const std::string object = json_line([&](Json& json) { write_fields(json, sidecar_, opcode); });
    description = "\"," + object.substr(1);
  } else if (description.empty()) {
    description = in_words(sidecar_, opcode);
  }
  buffer_ += description;
  if (buffer_.size() > kBufferSize) flush();
}

void RowPrinter::flush() {
  sink_(buffer_);
  buffer_.clear();
}

}  // namespace unspool
