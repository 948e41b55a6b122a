#include "tests/support/readelf.h"

#include "base/text.h"

namespace unspool::test {
namespace {

using llvm::StringRef;
using Words = llvm::SmallVector<StringRef, 24>;

// For most machines readelf has the names that we have, and for the others it prints "r" and a
// number.
std::string register_name(const Arch& arch, StringRef word) {
  unsigned number = 0;
  if (arch.find_register(word) || !word.starts_with("r") ||
      word.drop_front().getAsInteger(10, number))
    return word.str();
  const std::optional<Register> reg = arch.from_dwarf(number);
  return reg ? std::string(arch.name_of(*reg)) : word.str();
}

std::string rule_of(const Arch& arch, StringRef word) {
  unsigned number = 0;
  if (word.consume_front("c")) return "[cfa" + word.str() + "]";
  if (word.starts_with("v") && word != "vexp") return "cfa" + word.drop_front().str();
  if (word.starts_with("r") && !word.drop_front().getAsInteger(10, number))
    return std::string(arch.name_of(arch.from_dwarf(number).value()));
  return word == "u" || word == "s" ? "" : "exp";
}

struct CieInfo {
  std::string return_column;
  ReadelfRow row;
};

}  // namespace

std::vector<ReadelfRow> readelf_rows(const Target& target, const std::string& path,
                                     const std::string& section) {
  const Arch& arch = target.arch();
  const std::string all = must_run(fmt::format("readelf -wN -wF '{}'", path));
  const StringRef text = StringRef(all)
                             .split("Contents of the " + section + " ")
                             .second.split("Contents of the")
                             .first;
  std::vector<ReadelfRow> rows;
  std::map<std::string, CieInfo> cies;
  CieInfo* cie = nullptr;
  Range fde;
  Words columns;
  for (const StringRef line : llvm::split(text, '\n')) {
    Words words;
    line.split(words, ' ', -1, false);
    llvm::erase_if(words, [](StringRef word) { return word.starts_with("("); });
    if (line.contains("ZERO terminator")) continue;
    if (line.contains(" CIE ")) {
      cie = &cies[words[0].str()];
      cie->return_column =
          arch.name_of(arch.from_dwarf(std::stoi(line.rsplit("ra=").second.str())).value_or(kPc));
      fde = {};
    } else if (line.contains(" FDE ")) {
      cie = &cies.at(words[4].drop_front(4).str());
      const auto [begin, end] = words[5].drop_front(3).split("..");
      fde = {parse_hex(begin).value(), parse_hex(end).value()};
      if (!fde.empty()) (rows.emplace_back(cie->row)).range = fde;
      if (fde.empty()) cie = nullptr;
    } else if (!words.empty() && words[0] == "LOC") {
      columns = words;
    } else if (cie != nullptr && words.size() == columns.size() && parse_hex(words[0])) {
      const auto [base, offset] = words[1].split(words[1].contains('-') ? '-' : '+');
      ReadelfRow row{
          {*parse_hex(words[0]), fde.end}, register_name(arch, base), cie->return_column, {}};
      if (!offset.empty() && offset != "0") row.cfa += words[1].substr(base.size()).str();
      for (size_t i = 2; i < words.size(); ++i) {
        const std::string rule = rule_of(arch, words[i]);
        // On riscv64 a register is named "ra" too, which need not be the return column.
        const bool is_return_column = columns[i] == "ra";
        if (!rule.empty())
          (is_return_column ? row.ra : row.saved[register_name(arch, columns[i])]) = rule;
      }
      if (fde.empty()) cie->row = row;
      if (row.range.empty()) continue;
      rows.back().range.end = row.range.begin;
      rows.push_back(row);
    }
  }
  std::erase_if(rows, [](const ReadelfRow& row) { return row.range.empty(); });
  std::ranges::stable_sort(rows, {}, &ReadelfRow::range);
  return rows;
}

}  // namespace unspool::test
