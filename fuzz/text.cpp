// What people type or edit: baselines, and lists of addresses and names.
#include "base/text.h"

#include "cli/address_parser.h"
#include "fix/source/statements.h"
#include "fix/source/text.h"
#include "fuzz/elf_builder.h"
#include "fuzz/target.h"
#include "gate/baseline.h"
#include "gate/examine.h"
#include "report/check/formats.h"

namespace unspool::fuzz {
namespace {

const Binary& small_binary() {
  static const Binary binary(
      file_in_memory(build_elf({find_arch("x86_64"),
                                {{".text", 0x1000, "\x53\x5b\xc3\xc3", SHF_ALLOC | SHF_EXECINSTR}},
                                {{"f", 0x1000, 3}, {"_Z1gi", 0x1003, 1}}})));
  return binary;
}

void read_baseline(std::string_view text) try {
  static const CheckedFile checked = examine(small_binary())[0];
  std::array files{checked};
  Baseline(text).apply(files);
  require_harmless(as_text(files[0], {}));
} catch (const Error&) {
  return;
}

void read_address(cli::AddressParser& parser, std::string_view line) try {
  keep(parser.parse(trimmed(line)));
} catch (const Error&) {
  return;
}

void run_text(Bytes input) {
  const std::string_view text = as_text(input);
  read_baseline(text);
  cli::AddressParser parser("input", &small_binary());
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    read_address(parser, line);
    require_harmless(printable(demangled(line)));
  }
}

Seeds text_seeds(const File& sample) {
  constexpr size_t kLargestSample = 64 << 10;
  if (sample.bytes.size() > kLargestSample) return {};
  const Binary binary(sample);
  Seeds seeds{write_baseline(examine(binary))};
  for (const Symbol& symbol : binary.symbols()) {
    if (symbol.kind == Symbol::Kind::function)
      seeds.push_back(fmt::format("{0}\n{0}+0x1\n{1:#x}\n", symbol.name, symbol.range.size()));
  }
  return seeds;
}

void run_assembly(Bytes input) {
  const std::string_view text = as_text(input);
  const Arch& arch = *all_archs()[input.size() % all_archs().size()];
  const ParsedSource parsed = parse_source(text, arch, input.size() % 2 == 0);
  require(std::ranges::is_sorted(parsed.gaps, {}, &Gap::offset), "gaps are in order");
  std::vector<TextEdit> edits;
  for (const Gap& gap : parsed.gaps) {
    require(gap.offset <= text.size(), "a gap is in the text");
    edits.push_back({gap.offset, 0, "nop\n"});
  }
  SourceText source("input", std::string(text));
  source.edit(std::move(edits));
  require(!source.unified_diff(".").empty(), "an edit shows in the diff");
}

Seeds assembly_seeds(const File& sample) {
  return sample.path.ends_with(".S") || sample.path.ends_with(".s") ? whole(sample) : Seeds();
}

}  // namespace

std::vector<Target> text_targets() {
  return {{"text", run_text, text_seeds}, {"assembly", run_assembly, assembly_seeds}};
}

}  // namespace unspool::fuzz
