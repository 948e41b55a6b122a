#include "report/tables/breakpad.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/MathExtras.h>

#include <map>

#include "base/json.h"
#include "base/text.h"
#include "formats/entry_map.h"
#include "report/tables/breakpad_lines.h"

namespace unspool {
namespace {

constexpr size_t kGuidSize = 16;

// Postfix expressions by what they give. ".cfa" and ".ra" come first.
using Rules = std::vector<std::pair<std::string, std::string>>;

std::string register_name(const Arch& arch, Register reg) {
  return reg == kCfa ? ".cfa" : fmt::format("{}{}", arch.breakpad_prefix, arch.name_of(reg));
}

std::string postfix(const Arch& arch, const Location& location) {
  std::string text = register_name(arch, location.base);
  if (location.offset != 0 || location.base == kSp) text += fmt::format(" {} +", location.offset);
  if (location.has_index())
    text += fmt::format(" {} {} * +", register_name(arch, location.index), location.scale);
  if (location.reads_memory()) text += " ^";
  if (location.kind == Location::Kind::plus_slot)
    text += fmt::format(" {} +", register_name(arch, location.base));
  return location.addend == 0 ? text : text + fmt::format(" {} +", location.addend);
}

// Breakpad has no name for the vector length.
bool can_say(const Location& location) {
  return location.is_computed() && location.vector_granules == 0;
}

Rules rules_of(const Arch& arch, const Row& row) {
  // Readers stop at a null return address.
  if (row.outermost())
    return {{".cfa", postfix(arch, Location::value(kSp, arch.word_size))}, {".ra", "0"}};
  if (!can_say(row.cfa) || !can_say(row.ra)) return {};
  Rules rules{{".cfa", postfix(arch, row.cfa)}, {".ra", postfix(arch, row.ra)}};
  for (const Register reg : row.moved()) {
    if (can_say(row[reg])) rules.emplace_back(register_name(arch, reg), postfix(arch, row[reg]));
  }
  return rules;
}

// A record lists only what differs from the one before.
std::string changes(const Arch& arch, const Rules& before, const Rules& after) {
  std::string text;
  for (const auto& rule : after) {
    if (std::ranges::count(before, rule) == 0)
      text += fmt::format(" {}: {}", rule.first, rule.second);
  }
  for (const auto& [name, expression] : before) {
    if (std::ranges::count(after, name, &Rules::value_type::first) != 0) continue;
    text += fmt::format(" {}: {}", name, name == register_name(arch, kSp) ? ".cfa" : name);
  }
  return text;
}

// The first 16 bytes of the build id, as a little-endian GUID, and an age of zero.
std::string module_id(Bytes build_id) {
  std::array<uint8_t, kGuidSize> guid{};
  std::ranges::copy(build_id.first(std::min(build_id.size(), guid.size())), guid.begin());
  for (const auto& [begin, end] : {std::pair(0, 4), {4, 6}, {6, 8}})
    std::reverse(guid.begin() + begin, guid.begin() + end);
  return llvm::StringRef(to_hex(guid)).upper() + "0";
}

// Without a build id, a minidump names a module by the exclusive or of the first page of its .text,
// in blocks as long as a GUID. Breakpad reads the last block whole, though .text may end within it.
std::vector<uint8_t> identifier_of(const Sidecar& sidecar, const Binary* binary) {
  constexpr size_t kPageSize = 4096;
  if ((sidecar.header().flags & UWT_ID_IS_CONTENT_HASH) == 0) {
    const Bytes id = sidecar.section(UWT_BUILD_ID);
    return {id.begin(), id.end()};
  }
  const Section* text = binary == nullptr ? nullptr : binary->elf().find_section(".text");
  if (text == nullptr)
    fail("it has no build id, so Breakpad needs the binary itself, with its .text section");
  const Bytes file = binary->file().bytes;
  const Bytes rest = file.subspan(text->bytes.data() - file.data());
  const size_t size = std::min(llvm::alignTo(text->bytes.size(), kGuidSize), kPageSize);
  std::vector<uint8_t> hash(kGuidSize);
  for (size_t i = 0; i < std::min(size, rest.size()); ++i) hash[i % kGuidSize] ^= rest[i];
  return hash;
}

std::vector<Address> function_starts(const Binary* binary) {
  std::vector<Address> starts;
  if (binary == nullptr) return starts;
  const EntryMap extents(binary->sources());
  for (size_t i = 0; i < extents.size(); ++i) starts.push_back(extents[i].range.begin);
  for (const Symbol& symbol : binary->symbols()) {
    if (symbol.kind == Symbol::Kind::function) starts.push_back(symbol.range.begin);
  }
  std::ranges::sort(starts);
  return starts;
}

// The symbols that have a size, which need no rows to be named, then the stretches of rows that lie
// outside them. Readers refuse functions that overlap.
std::vector<Range> function_ranges(const Binary* binary, std::span<const Range> described) {
  std::vector<Range> named;
  for (const Symbol& symbol : binary == nullptr ? std::span<const Symbol>() : binary->symbols()) {
    if (symbol.kind == Symbol::Kind::function && !symbol.range.empty() &&
        symbol.range.size() <= binary->code_at(symbol.range.begin).size() &&
        (named.empty() || named.back().end <= symbol.range.begin))
      named.push_back(symbol.range);
  }
  std::vector<Range> all = named;
  for (const Range range : described) {
    const auto next = std::ranges::upper_bound(named, range.begin, {}, &Range::end);
    if (next == named.end() || next->begin >= range.end) all.push_back(range);
  }
  std::ranges::sort(all);
  return all;
}

std::string function_records(const Binary* binary, std::span<const Range> described, Address base) {
  std::optional<BreakpadLines> lines;
  if (binary != nullptr) lines.emplace(*binary, base);
  std::string text;
  for (const Range range : function_ranges(binary, described)) {
    const Symbol* symbol = binary == nullptr ? nullptr : binary->function_at(range.begin);
    text += fmt::format("FUNC {:x} {:x} 0 {}\n", range.begin - base, range.size(),
                        symbol == nullptr ? fmt::format("sub_{:x}", range.begin)
                                          : printable(demangled(symbol->name)));
    if (lines) text += lines->records_of(range);
  }
  return lines ? lines->names() + text : text;
}

}  // namespace

BreakpadExport export_breakpad(const Sidecar& sidecar, const Binary* binary,
                               std::string_view module_name) {
  const Arch& arch = sidecar.arch();
  const Address base = sidecar.header().image_base;
  std::vector<Rules> rules;
  std::vector<bool> is_partial;
  for (uint32_t id = 0; id < sidecar.opcodes().size(); ++id) {
    const Row row = sidecar.row_of(id);
    rules.push_back(rules_of(arch, row));
    is_partial.push_back(false);
    for (const Register reg : row.moved())
      is_partial.back() = is_partial.back() || !row[reg].has_base();
  }

  // A function is a stretch of rows from one start to the next.
  BreakpadExport result;
  std::vector<Range> described;
  std::string frames;
  std::vector<std::pair<Address, uint32_t>> rows;
  Address end = 0;
  const auto finish_function = [&] {
    if (rows.empty()) return;
    const Address begin = rows[0].first;
    described.push_back({begin, end});
    frames += fmt::format("STACK CFI INIT {:x} {:x}{}\n", begin - base, end - begin,
                          changes(arch, {}, rules[rows[0].second]));
    for (size_t i = 1; i < rows.size(); ++i) {
      const std::string text = changes(arch, rules[rows[i - 1].second], rules[rows[i].second]);
      if (!text.empty()) frames += fmt::format("STACK CFI {:x}{}\n", rows[i].first - base, text);
    }
    rows.clear();
  };
  const std::vector<Address> starts = function_starts(binary);
  auto next_start = starts.begin();
  sidecar.for_each_row(kEveryAddress, [&](Range range, uint32_t opcode) {
    ++(rules[opcode].empty() ? result.omitted_rows : result.rows);
    result.partial_rows += is_partial[opcode] ? 1 : 0;
    for (Address at = range.begin; at < range.end && !rules[opcode].empty(); at = end) {
      bool starts_function = at != end;
      for (; next_start != starts.end() && *next_start <= at; ++next_start) starts_function = true;
      if (starts_function) finish_function();
      rows.emplace_back(at, opcode);
      end = next_start == starts.end() ? range.end : std::min(range.end, *next_start);
    }
  });
  finish_function();

  const std::vector<uint8_t> id = identifier_of(sidecar, binary);
  result.text =
      fmt::format("MODULE Linux {} {} {}\nINFO CODE_ID {}\n{}{}", arch.breakpad_name, module_id(id),
                  printable(module_name), llvm::StringRef(to_hex(id)).upper(),
                  function_records(binary, described, base), frames);
  return result;
}

std::string as_json(const std::string& input, const std::string& output,
                    const BreakpadExport& result) {
  return json_line([&](Json& json) {
    json.attribute("file", json_text(input));
    json.attribute("output", json_text(output));
    json.attribute("rows", result.rows);
    json.attribute("omitted_rows", result.omitted_rows);
    json.attribute("partial_rows", result.partial_rows);
  });
}

std::string as_text(const std::string& output, const BreakpadExport& result) {
  return fmt::format("{}: {}; {} left out as unsupported, {} without a register that is gone\n",
                     printable(output), counted(result.rows, "row"), result.omitted_rows,
                     result.partial_rows);
}

}  // namespace unspool
