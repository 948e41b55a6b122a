#include "fix/spelling.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include "emulator/explain/directives.h"

namespace unspool {
namespace {

using Kind = Step::Kind;
using llvm::StringRef;

// Other names that both assemblers take in a directive, with ours.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kAliases{
    {{"fp", "x29"}, {"lr", "x30"}, {"fp", "r11"}, {"r14", "lr"}, {"fp", "s0"}}};

bool is_word_character(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '\\'; }

// The white space before the statement, if nothing else is on the line before it.
std::optional<std::string_view> indent_of(std::string_view text, const Statement& statement) {
  const std::string_view line = line_at(text, statement.begin);
  const std::string_view indent = line.substr(0, line.find_first_not_of(" \t"));
  if (!statement.label.empty() || indent.data() + indent.size() != text.data() + statement.begin)
    return std::nullopt;
  return indent;
}

bool is_instruction(const Statement& statement) {
  return !statement.word.empty() && !statement.word.starts_with('.');
}

}  // namespace

Speller::Speller(const Arch& arch, const Trace& trace) : arch_(arch), trace_(trace) {
  for (const auto& [file, parsed] : trace.files) styles_[file] = style_of(file->text(), *parsed);
}

Speller::Style Speller::style_of(std::string_view text, const ParsedSource& parsed) const {
  constexpr size_t kSampleSize = 20'000;
  Style style;
  std::map<std::string_view, unsigned> indents;
  llvm::StringMap<unsigned> words;
  int absolute_lead = 0;
  for (const Statement& statement : parsed.statements | std::views::take(kSampleSize)) {
    const std::optional<std::string_view> indent = indent_of(text, statement);
    if (indent && !indent->empty() && is_instruction(statement)) ++indents[*indent];
    for (StringRef rest = statement.operands; !rest.empty();
         rest = rest.drop_until(is_word_character)) {
      const StringRef word = rest.take_while(is_word_character);
      ++words[word];
      rest = rest.substr(word.size());
    }
    if (StringRef(statement.word).starts_with_insensitive("cfi_") &&
        statement.operands.starts_with('('))
      style.spaces_arguments = *(statement.operands.data() - 1) == ' ';
    if (!statement.is_cfi() || statement.operands.empty()) continue;
    if (indent && !style.directive_indent) style.directive_indent = *indent;
    if (*(statement.operands.data() - 1) == '\t') style.after_name = '\t';
    if (statement.is(".cfi_def_cfa_offset")) ++absolute_lead;
    if (statement.is(".cfi_adjust_cfa_offset")) --absolute_lead;
    if (statement.is(".cfi_offset") || statement.is(".cfi_rel_offset")) {
      style.uses_numbers = llvm::isDigit(statement.operands[0]);
      style.uses_prefix = statement.operands[0] == '%';
    }
  }
  style.is_absolute = absolute_lead > 0;
  if (!indents.empty())
    style.indent =
        std::ranges::max_element(indents, {}, [](auto& each) { return each.second; })->first;
  for (const Register reg : arch_.all()) {
    std::vector<std::string> names{std::string(arch_.name_of(reg))};
    for (const auto& [alias, name] : kAliases) {
      if (name == names[0] && arch_.link_register) names.emplace_back(alias);
    }
    for (size_t i = names.size(); i-- > 0;) names.push_back(StringRef(names[i]).upper());
    style.names[reg] =
        std::ranges::max(names, {}, [&](const std::string& name) { return words.lookup(name); });
  }
  return style;
}

std::string Speller::name_of(Register column, const Site& site) const {
  const Style& style = styles_.at(site.file);
  const Register reg = column == kPc ? arch_.link_register.value_or(kPc) : column;
  if (style.uses_numbers)
    return std::to_string(reg == kPc ? arch_.dwarf_pc : arch_.registers[reg].dwarf);
  return fmt::format("{}{}",
                     site.is_intel_syntax && !style.uses_prefix ? "" : arch_.assembler_prefix,
                     reg == kPc ? arch_.pc_name : std::string_view(style.names.at(reg)));
}

std::string Speller::escape(Register column, const Location& rule) const {
  DerivedRow row;
  if (column == kCfa) row.cfa = rule;
  if (column == kPc) row.ra = rule;
  if (column < kMaxRegisters) row.saved.emplace_back(column, rule);
  const std::vector<Directive> directives =
      directives_for(arch_, Row(), row, std::span(&column, 1));
  // No reader can be expected to know the bytes.
  return fmt::format(".cfi_escape {:#x} /* {} = {} */", fmt::join(directives.at(0).bytes, ", "),
                     arch_.name_of(column), to_string(arch_, rule));
}

// From `sub $FRAME_SIZE, %rsp`, "FRAME_SIZE". Nothing unless the statement is that plain.
std::string Speller::adjustment_in(const Statement& statement) const {
  const StringRef mnemonic = statement.word;
  const bool subtracts = mnemonic.starts_with_insensitive("sub");
  if (!subtracts && !mnemonic.starts_with_insensitive("add")) return "";
  llvm::SmallVector<StringRef, 2> others;
  for (const StringRef operand : llvm::split(statement.operands, ',')) {
    if (!operand.trim().ltrim('%').equals_insensitive(arch_.name_of(kSp)))
      others.push_back(operand.trim());
  }
  if (others.size() != 1) return "";
  StringRef amount = others[0].ltrim("$# ");
  // A per cent sign starts a register or a relocation, unless it takes a remainder.
  const StringRef after_sign = amount.split('%').second;
  if (amount.empty() || amount.find_first_of(":#\n") != StringRef::npos || amount.contains("/*") ||
      amount.starts_with("%") || (!after_sign.empty() && llvm::isAlpha(after_sign[0])))
    return "";
  if (subtracts) return amount.str();
  const bool is_negative = amount.starts_with("-");
  // A macro or a parameter may stand for a sum.
  if (int64_t number = 0; amount.getAsInteger(0, number)) return fmt::format("-({})", amount.str());
  return is_negative ? amount.drop_front().str() : "-" + amount.str();
}

Spellings Speller::spell_cfa(const Insertion& insertion, const Site& site) const {
  const Location& before = insertion.cfa_before;
  const Location& after = insertion.step.location;
  if (after.kind != Location::Kind::value) return {escape(kCfa, after)};
  const std::string base = name_of(after.base, site);
  const std::string whole = fmt::format(".cfi_def_cfa {}, {}", base, after.offset);
  if (before.kind != Location::Kind::value) return {"", "", whole};
  if (before.base != after.base)
    return {before.offset == after.offset ? ".cfi_def_cfa_register " + base : "", "", whole};

  const std::string absolute = fmt::format(".cfi_def_cfa_offset {}", after.offset);
  const std::string relative =
      fmt::format(".cfi_adjust_cfa_offset {}", after.offset - before.offset);
  // LLVM's assembler long forgot that .cfi_restore_state changes what relative directives count
  // from.
  if (!site.gap.is_in_macro &&
      (styles_.at(site.file).is_absolute || insertion.follows_restore_state))
    return {absolute};
  if (insertion.follows_restore_state) return {absolute, relative, absolute};
  const bool may_copy = insertion.may_copy_operand && after.base == kSp && site.before != nullptr;
  const std::string amount = may_copy ? adjustment_in(*site.before) : "";
  return {amount.empty() ? "" : ".cfi_adjust_cfa_offset " + amount, relative, absolute};
}

Spellings Speller::spell_rule(const Insertion& insertion, const Site& site) const {
  const Register column = insertion.step.column;
  const Location& rule = insertion.step.location;
  const std::string name = name_of(column, site);
  if (rule == Location() || (column == kPc && arch_.link_register && rule == arch_.entry_ra)) {
    // GNU as moves the first directives into the CIE, and .cfi_restore would go back to those.
    return {insertion.is_set_at_start ? "" : ".cfi_restore " + name, ".cfi_same_value " + name};
  }
  if (!rule.has_base()) return {".cfi_undefined " + name};
  if (rule == Location::value(rule.base))
    return {fmt::format(".cfi_register {}, {}", name, name_of(rule.base, site))};
  if (rule.base != kCfa) return {escape(column, rule)};

  const Location& cfa = insertion.cfa_before;
  const std::string absolute = fmt::format(".cfi_offset {}, {}", name, rule.offset);
  if (cfa.kind != Location::Kind::value) return {"", absolute};
  const std::string relative =
      fmt::format(".cfi_rel_offset {}, {}", name, rule.offset + cfa.offset);
  const bool reads_well =
      cfa.base == kSp && !styles_.at(site.file).is_absolute && !insertion.follows_restore_state;
  return {reads_well ? relative : "", absolute, relative};
}

Spellings Speller::spell(const Insertion& insertion) const {
  const Site& site = trace_.sites[insertion.gap->site];
  switch (insertion.step.kind) {
    case Kind::start: return {".cfi_startproc"};
    case Kind::end: return {".cfi_endproc"};
    case Kind::remember_state: return {".cfi_remember_state"};
    case Kind::restore_state: return {".cfi_restore_state"};
    case Kind::negate_ra_state: return {".cfi_negate_ra_state"};
    case Kind::cfa: return spell_cfa(insertion, site);
    default: return spell_rule(insertion, site);
  }
}

TextEdit Speller::insertion_at(const Site& site, const std::string& directive) const {
  const Style& style = styles_.at(site.file);
  const std::string_view text = site.file->text();
  const size_t offset = site.gap.offset;
  std::string spelt = directive;
  const auto [name, operands] = StringRef(directive).split(' ');
  const auto wrapper = trace_.wrappers.find(name);
  if (wrapper != trace_.wrappers.end() && name != ".cfi_escape") {
    spelt = wrapper->second.name;
    if (wrapper->second.takes_parentheses) {
      spelt += fmt::format("{}({})", style.spaces_arguments ? " " : "", operands.str());
    } else if (!operands.empty()) {
      spelt += style.after_name + operands.str();
    }
  } else if (!operands.empty()) {
    spelt[name.size()] = style.after_name;
  }
  if (site.gap.kind == Gap::Kind::in_line) return {offset, 0, " " + spelt + ";"};
  if (site.gap.kind == Gap::Kind::end_of_define) return {offset, 0, "; " + spelt};

  std::optional<std::string_view> indent;
  if (site.before != nullptr && (is_instruction(*site.before) || site.before->is_cfi()))
    indent = indent_of(text, *site.before);
  if (!indent || indent->empty()) indent = style.indent;
  if (style.directive_indent && !site.gap.is_in_macro) indent = *style.directive_indent;
  std::string line = std::string(*indent) + spelt;

  const std::string_view previous = line_at(text, std::max<size_t>(offset, 1) - 1);
  const std::string end =
      (previous.ends_with('\n') ? previous : line_at(text, 0)).ends_with("\r\n") ? "\r\n" : "\n";
  if (site.gap.kind == Gap::Kind::define_line) {
    // The backslashes of a definition are often in one column.
    const size_t column = previous.rfind('\\');
    line += ';';
    line.resize(std::max(line.size() + 1, previous.contains('\t') ? 0 : column), ' ');
    return {offset, 0, line + '\\' + end};
  }
  const bool lacks_line_end = offset == text.size() && !text.ends_with('\n');
  return {offset, 0, lacks_line_end ? end + line : line + end};
}

TextEdit Speller::removal_before(const Site& site) {
  const std::string_view text = site.file->text();
  const Statement& statement = *site.before;
  const bool ends_line =
      site.gap.kind == Gap::Kind::line || site.gap.kind == Gap::Kind::define_line;
  if (const auto indent = indent_of(text, statement); indent && ends_line) {
    const size_t begin = statement.begin - indent->size();
    return {begin, site.gap.offset - begin, ""};
  }
  const size_t begin = statement.word.data() - text.data();
  return {begin, (site.gap.kind == Gap::Kind::in_line ? site.gap.offset : statement.end) - begin,
          ""};
}

}  // namespace unspool
