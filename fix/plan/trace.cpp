// Only the assembler can expand macros and conditions, so it is asked.
//
// A copy of the sources gets a probe in each gap: a symbol whose name has the gap's number and a
// count of the probes so far. After the preprocessor, each CFI directive is given a probe too, and
// an FDE of its own in a spare section, whose one row shows what the directive does with its
// operands worked out.
#include "fix/plan/trace.h"

#include <llvm/ADT/StringExtras.h>

#include <fstream>

#include "formats/object/linked_objects.h"

namespace unspool {
namespace {

using Kind = Step::Kind;

constexpr std::string_view kProbe = "unspool_probe";
constexpr std::string_view kProbeMacro =
    ".macro unspool_probe unspool_code\n.set unspool_probe.\\@.\\unspool_code, .\n.endm\n";
constexpr std::string_view kWrapperProbe = "unspool_wrapper";
constexpr std::string_view kSpareSection = ".text.unspool_directives";

// The CFA's offset before each directive, from which a relative one shows its operand.
constexpr int32_t kBaseline = 1 << 24;

struct DirectiveForm {
  std::string_view name;
  std::optional<Kind> kind;  // nothing where the row says which rules it sets
  bool has_operands = true;
  bool restores = false;
};

constexpr std::array<DirectiveForm, 18> kForms{{
    {".cfi_startproc", Kind::start, false},
    {".cfi_endproc", Kind::end, false},
    {".cfi_remember_state", Kind::remember_state, false},
    {".cfi_restore_state", Kind::restore_state, false},
    {".cfi_def_cfa", Kind::cfa},
    {".cfi_def_cfa_register", Kind::cfa_register},
    {".cfi_def_cfa_offset", Kind::cfa_offset},
    {".cfi_adjust_cfa_offset", Kind::adjust_cfa_offset},
    {".cfi_rel_offset", Kind::relative_rule},
    {".cfi_restore", {}, true, true},
    {".cfi_same_value", {}, true, true},
    {".cfi_offset", {}},
    {".cfi_val_offset", {}},
    {".cfi_register", {}},
    {".cfi_undefined", {}},
    {".cfi_escape", {}},
    {".cfi_negate_ra_state", {}},
    {".cfi_window_save", {}},
}};

// `row` is what the directive made of the baseline.
std::vector<Step> steps_of(const Arch& arch, const DirectiveForm& form, const Row& row) {
  Location cfa = row.cfa;
  if (form.kind == Kind::adjust_cfa_offset) cfa.offset -= kBaseline;
  if (form.kind && form.kind != Kind::relative_rule) return {{*form.kind, kCfa, cfa}};

  std::vector<Step> steps;
  if (cfa != Location::value(kSp, kBaseline)) steps.push_back({Kind::cfa, kCfa, cfa});
  if (row.signed_ra) steps.push_back({Kind::negate_ra_state, kPc});
  RegisterSet columns = row.moved();
  if (row.ra != arch.entry_ra) columns.insert(kPc);
  for (const Register column : columns) {
    Location rule = row.rule_for(column);
    if (form.restores) rule = column == kPc ? arch.entry_ra : Location();
    if (form.kind) rule.offset += kBaseline;
    steps.push_back({form.kind.value_or(Kind::rule), column, rule});
  }
  return steps;
}

const LinkedObjects::Member& member_of(const Binary& object) {
  return object.objects()->members()[0];
}

std::vector<uint32_t> code_sections_of(const Binary& object) {
  const auto sections = member_of(object).object.sections();
  std::vector<uint32_t> indices;
  for (uint32_t index = 0; index < sections.size(); ++index) {
    if (sections[index].is_code() && sections[index].name != kSpareSection)
      indices.push_back(index);
  }
  return indices;
}

class Tracer {
 public:
  Tracer(Assembler& assembler, const Binary& object, SiteTable& table)
      : assembler_(assembler),
        object_(object),
        arch_(object.arch()),
        table_(table),
        trace_{table.sites} {}

  Trace run() {
    const std::string copy = assembler_.copy_sources(
        arch_, [&](SourceText& file, ParsedSource& parsed) { return probe_gaps(file, parsed); });
    if (assembler_.command().preprocesses()) probe_wrappers(copy);
    const std::string text =
        std::string(kProbeMacro) + probe_directives(assembler_.preprocess(copy), 0);
    const Binary probed(assembler_.assemble_preprocessed(assembler_.write("probed", text)), {},
                        Accept::objects);
    if (!has_same_code(object_, probed)) fail("adding lines to it changes its code");
    read_probes(probed);
    std::erase_if(trace_.events, [](const Event& each) { return each.address == 0; });
    std::ranges::stable_sort(trace_.events, {}, &Event::address);
    return std::move(trace_);
  }

 private:
  // A probe's code is the index of a form, or else kForms.size() more than that of a site.
  std::vector<TextEdit> probe_gaps(SourceText& file, ParsedSource& source) {
    const SiteTable::Parsed& parsed = add_sites(file, source);
    trace_.files[&file] = &parsed;
    std::vector<TextEdit> probes;
    for (const Gap& gap : parsed.gaps) {
      std::string probe =
          fmt::format(" {} {}", kProbe, kForms.size() + parsed.first_site + probes.size());
      switch (gap.kind) {
        case Gap::Kind::line:
          probe = fmt::format("{}{}\n", gap.offset == file.text().size() ? "\n" : "", probe);
          break;
        case Gap::Kind::end_of_define: probe.insert(0, 1, ';'); break;
        default: probe += ";";
      }
      probes.push_back({gap.offset, 0, std::move(probe)});
    }
    return probes;
  }

  const SiteTable::Parsed& add_sites(SourceText& file, ParsedSource& source) {
    const auto [known, is_new] = table_.files.try_emplace(&file);
    SiteTable::Parsed& parsed = known->second;
    if (!is_new) return parsed;
    parsed = {std::move(source), static_cast<uint32_t>(table_.sites.size())};
    for (const Gap& gap : parsed.gaps) {
      const auto after =
          std::ranges::lower_bound(parsed.statements, gap.offset, {}, &Statement::begin);
      table_.sites.push_back({&file, gap,
                              gap.before == kNoStatement ? nullptr : &parsed.statements[gap.before],
                              after == parsed.statements.end() ? nullptr : &*after});
    }
    return parsed;
  }

  // Each leaves its form, its name, and in quotes what that name alone expands to. A macro that
  // takes parentheses is not expanded without them.
  static void probe_wrappers(const std::string& copy) {
    std::ofstream file(copy, std::ios::app);
    file << "\n\n#define unspool_quote(...) #__VA_ARGS__\n"
            "#define unspool_expand(...) unspool_quote(__VA_ARGS__)\n";
    for (size_t index = 0; index < kForms.size(); ++index) {
      const llvm::StringRef name = kForms[index].name.substr(1);
      for (const std::string& spelt : {name.str(), name.upper()}) {
        file << fmt::format("#ifdef {0}\n{1} {2} \"{0}\" unspool_expand({0})\n#endif\n", spelt,
                            kWrapperProbe, index);
      }
    }
  }

  void note_wrapper(llvm::StringRef probe) {
    llvm::SmallVector<llvm::StringRef> parts;  // the quotes are between them
    probe.split(parts, '"');
    if (size_t form = 0; parts.size() > 3 && llvm::to_integer(parts[0].trim(), form))
      trace_.wrappers.try_emplace(kForms.at(form).name, parts[1].str(), parts[3] == parts[1]);
  }

  std::string probe_directives(const std::string& text, unsigned depth) {
    const ParsedSource parsed = parse_source(text, arch_, false);
    // Without macros, each probe is met once, and can do without the cost of being one.
    const bool is_flat = depth == 0 && parsed.includes.empty() &&
                         std::ranges::none_of(parsed.gaps, &Gap::is_in_macro);
    std::vector<TextEdit> edits;
    const auto probe = [&](size_t code) {
      return is_flat ? fmt::format(".set {}.{}.{}, .", kProbe, edits.size(), code)
                     : fmt::format("{} {}", kProbe, code);
    };
    for (const Statement& statement : parsed.statements) {
      const auto replace = [&](std::string with) {
        const size_t begin = statement.word.data() - text.data();
        edits.push_back({begin, statement.end - begin, std::move(with)});
      };
      if (size_t code = 0; statement.word == kProbe && llvm::to_integer(statement.operands, code)) {
        table_.sites.at(code - kForms.size()).is_intel_syntax = is_intel_syntax_;
        replace(probe(code));
      } else if (statement.word == kWrapperProbe) {
        note_wrapper(statement.operands);
        replace("");
      } else if (statement.is_cfi()) {
        trace_.has_directives = true;
        const auto* form =
            std::ranges::find_if(kForms, [&](auto& each) { return statement.is(each.name); });
        replace(form == kForms.end() ? ""
                                     : probe(form - kForms.begin()) + in_own_fde(*form, statement));
      } else if (statement.is(".include")) {
        if (const auto copy = probe_included(statement.operands, depth))
          replace(fmt::format(".include \"{}\"", *copy));
      } else if (statement.is(".intel_syntax") || statement.is(".att_syntax")) {
        is_intel_syntax_ = statement.is(".intel_syntax");
      }
    }
    return with_edits(text, std::move(edits));
  }

  std::optional<std::string> probe_included(std::string_view name, unsigned depth) {
    constexpr unsigned kDeepestInclude = 64;
    const std::optional<std::string> path = assembler_.command().find_include(name, "", false);
    if (!path || depth == kDeepestInclude) return std::nullopt;
    const auto [known, is_new] = included_.try_emplace(*path);
    if (!is_new) return known->second;
    known->second = assembler_.write("included", "");
    const std::string text(as_text(map_file(*path).bytes));
    write_atomically(known->second, bytes_of(probe_directives(text, depth + 1)));
    return known->second;
  }

  // A rule that is restored would not show in the row, so it is made undefined instead.
  static std::string in_own_fde(const DirectiveForm& form, const Statement& statement) {
    if (!form.has_operands) return "";
    return fmt::format(
        "; .pushsection {}, \"ax\"; .cfi_startproc; .cfi_def_cfa_offset {}; {} {}; .long 0; "
        ".cfi_endproc; .popsection",
        kSpareSection, kBaseline, form.restores ? ".cfi_undefined" : form.name, statement.operands);
  }

  void read_probes(const Binary& probed) {
    std::map<uint32_t, Address> addresses;  // by the probed object's section
    const std::vector<uint32_t> own = code_sections_of(object_);
    for (const uint32_t section : code_sections_of(probed))
      addresses.emplace(section, member_of(object_).addresses[own[addresses.size()]]);

    std::vector<std::tuple<uint64_t, size_t, Address>> probes;
    for (const ObjectSymbol& symbol : member_of(probed).object.symbols()) {
      llvm::StringRef name = symbol.name;
      uint64_t count = 0;
      size_t code = 0;
      if (!name.consume_front(kProbe) || !name.consume_front(".") ||
          name.consumeInteger(10, count) || !name.consume_front(".") || name.getAsInteger(10, code))
        continue;
      const auto section = addresses.find(symbol.section);
      probes.emplace_back(count, code,
                          section == addresses.end() ? 0 : section->second + symbol.value);
    }
    std::ranges::sort(probes);

    size_t next_fde = 0;
    for (const auto& [count, code, address] : probes) {
      Event event{address, static_cast<uint32_t>(trace_.events.size()), code < kForms.size()};
      if (!event.is_directive) {
        event.site = code - kForms.size();
        ++table_.sites.at(event.site).uses;
        note_lone_directive(event);
      } else if (const DirectiveForm& form = kForms[code]; form.has_operands) {
        event.steps = steps_of(arch_, form, row_of_fde(probed, next_fde++));
      } else if (form.kind) {
        event.steps = {{*form.kind}};
      }
      trace_.events.push_back(std::move(event));
    }
  }

  static Row row_of_fde(const Binary& probed, size_t index) {
    if (probed.sources().empty() || index >= probed.sources()[0]->entries().size())
      fail("its CFI directives are out of step with their FDEs");
    const RowSource& source = *probed.sources()[0];
    Row result;
    source.read_rows(source.entries()[index],
                     [&](Range /*range*/, const Row& row) { result = row; });
    return result;
  }

  // A statement that came to one directive and no code can be removed, whatever macro it is.
  void note_lone_directive(const Event& gap_after) {
    const size_t count = trace_.events.size();
    if (count < 2) return;
    Event& directive = trace_.events[count - 1];
    const Event& gap_before = trace_.events[count - 2];
    const Statement* statement = trace_.sites[gap_after.site].before;
    if (!directive.is_directive || gap_before.is_directive ||
        gap_before.address != gap_after.address || statement == nullptr ||
        trace_.sites[gap_before.site].after != statement)
      return;
    if (statement->is_cfi() || llvm::StringRef(statement->word).contains_insensitive("cfi"))
      directive.site = gap_after.site;
  }

  Assembler& assembler_;
  const Binary& object_;
  const Arch& arch_;
  SiteTable& table_;
  Trace trace_;
  bool is_intel_syntax_ = false;
  std::map<std::string, std::string> included_;  // the probed copy of each file
};

}  // namespace

std::span<const Event> Trace::between(Address first, Address last) const {
  return {std::ranges::lower_bound(events, first, {}, &Event::address),
          std::ranges::upper_bound(events, std::max(first, last), {}, &Event::address)};
}

Trace trace_sources(Assembler& assembler, const Binary& object, SiteTable& table) {
  return Tracer(assembler, object, table).run();
}

bool has_same_code(const Binary& object, const Binary& other) {
  return std::ranges::equal(
      code_sections_of(object), code_sections_of(other), [&](uint32_t a, uint32_t b) {
        const ObjectSection& left = member_of(object).object.sections()[a];
        const ObjectSection& right = member_of(other).object.sections()[b];
        return left.name == right.name && std::ranges::equal(left.bytes, right.bytes);
      });
}

}  // namespace unspool
