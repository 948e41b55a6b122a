// Targets for ELF files, the tables in them, and the emulator.
#include "base/text.h"
#include "compiler/compile.h"
#include "compiler/difference.h"
#include "compiler/safepoint_table.h"
#include "compiler/sidecar_rows.h"
#include "formats/elf/source_lines.h"
#include "formats/unwind/dwarf_expression.h"
#include "formats/unwind/lsda.h"
#include "fuzz/elf_builder.h"
#include "fuzz/packed.h"
#include "fuzz/target.h"
#include "gate/baseline.h"
#include "gate/examine.h"
#include "report/check/formats.h"
#include "report/tables/breakpad.h"
#include "verifier/peer_budget.h"

namespace unspool::fuzz {
namespace {

constexpr size_t kLargestSample = 64 << 10;

Binary open_alone(File file) { return Binary(std::move(file), {.file = "", .roots = {}}); }

void read_entry(const ElfFile& elf, const RowSource& source, const Entry& entry) try {
  Address next = entry.range.begin;
  source.read_rows(entry, [&](Range range, const Row& /*row*/) {
    require(range.begin == std::exchange(next, range.end) && !range.empty(), "rows are in order");
  });
  require(next == entry.range.end, "rows cover their entry");
  if (const auto lsda = source.find_lsda(entry)) keep(read_call_sites(elf, *lsda, entry.range));
} catch (const Error&) {
  return;  // one corrupt entry costs only itself
}

Compiled compile_soundly(const Binary& binary, const CompileOptions& options) try {
  return compile(binary, options);
} catch (const Error& error) {
  require(!std::string_view(error.what()).contains("damaged sidecar"), "we can read what we write");
  throw;
}

void read_tables(const Binary& binary) {
  for (const RowSource* source : binary.sources()) {
    for (const Entry& entry : source->entries()) read_entry(binary.elf(), *source, entry);
  }
  keep(compile_soundly(binary, {.all_registers = true}));
}

void run_tables(Bytes input) { read_tables(open_alone(unpack(input))); }

void run_peers(Bytes input) {
  const Binary binary = open_alone(unpack(input));
  read_tables(binary);
  for (const Peer& peer : peers()) keep(peer_budget_for(peer, binary));
}

void run_elf(Bytes input) {
  const Binary binary = open_alone(file_in_memory(as_text(input)));
  keep(binary.elf().is_program());
  for (const Symbol& symbol : binary.symbols() | std::views::take(16)) {
    keep(binary.function_at(symbol.range.begin));
    keep(binary.extent_of(symbol));
  }
  for (const Relocation& relocation : binary.elf().relocations())
    keep(binary.elf().pointer_at(relocation.place));
  read_tables(binary);
  for (const Segment& code : binary.elf().code() | std::views::take(1))
    keep(SourceLines(binary).at(code.range.begin));
}

void run_emulator(Bytes input) {
  const Binary binary = open_alone(unpack(input));
  const auto files = examine(binary, {.check = {.calls_only = input.size() % 8 == 0}});
  const std::string baseline = write_baseline(files);
  for (const std::string& text : {as_text(files[0], {.detail = TextStyle::Detail::all}), baseline})
    require_harmless(text);
  keep(as_json(files[0]));
  SarifWriter([](std::string_view text) { keep(text); }, false).add(files[0]);

  const Sidecar repaired = compile_soundly(binary, {.all_registers = true, .repair = true}).sidecar;
  require_harmless(export_breakpad(repaired, &binary, "input").text);
  if (input.size() % 4 == 1) {
    const auto rows = rows_of_sidecar(repaired, binary);
    keep(examine(binary, {.check = {.table = rows.get(), .tracked = repaired.tracked()}}));
  } else if (input.size() % 4 == 2) {
    require(compare_builds({binary, repaired}, {binary, repaired}).lost.empty(),
            "a build is like itself");
  }
}

void run_stack_map(Bytes input) {
  const Binary binary = open_alone(unpack(input));
  const Sidecar sidecar = compile_soundly(binary, {}).sidecar;
  const size_t count = read_stack_map(binary).records.size();
  require(decode_safepoints(sidecar).records.size() == count, "a table has every record");
}

void run_expression(Bytes input) {
  ByteReader reader(input);
  const Arch& arch = *all_archs()[reader.u8() % all_archs().size()];
  const Address address = reader.u8();
  for (const auto use : {ExpressionUse::value, ExpressionUse::address, ExpressionUse::cfa}) {
    const Location location = reduce_expression(arch, input.subspan(2), use, address).location;
    keep(to_string(arch, location));
  }
}

void run_lsda(Bytes input) {
  constexpr Range kFunction{0x1000, 0x9000};
  const Arch* arch = all_archs()[ByteReader(input).u8() % all_archs().size()];
  const ElfFile elf(file_in_memory(build_elf(
      {arch, {{".gcc_except_table", kFunction.end, std::string(as_text(input.subspan(1)))}}})));
  for (const CallSite& site : read_call_sites(elf, kFunction.end, kFunction))
    require(site.range.clipped_to(kFunction) == site.range, "call sites are in their function");
}

Seeds packed_if_it_has(const File& sample, std::string_view section,
                       const std::vector<std::string_view>& names) {
  const ElfFile elf(sample);
  if (sample.bytes.size() > kLargestSample || elf.find_section(section) == nullptr) return {};
  return {pack(elf, names)};
}

Seeds cfi_seeds(const File& sample) {
  const bool is_linked_in = ElfFile(sample).find_section(".eh_frame") != nullptr;
  return packed_if_it_has(
      sample, is_linked_in ? ".eh_frame" : ".debug_frame",
      {".text", ".plt", ".eh_frame", ".eh_frame_hdr", ".debug_frame", ".gcc_except_table"});
}

Seeds exidx_seeds(const File& sample) {
  return packed_if_it_has(sample, ".ARM.exidx", {".text", ".ARM.exidx", ".ARM.extab"});
}

Seeds go_seeds(const File& sample) {
  return packed_if_it_has(sample, ".gopclntab", {".text", ".data", ".gopclntab"});
}

Seeds sframe_seeds(const File& sample) {
  return packed_if_it_has(sample, ".sframe", {".text", ".sframe"});
}

Seeds stack_map_seeds(const File& sample) {
  return packed_if_it_has(sample, ".llvm_stackmaps", {".text", ".llvm_stackmaps"});
}

Seeds emulator_seeds(const File& sample) {
  return packed_if_it_has(
      sample, ".text",
      {".text", ".plt", ".rodata", ".data", ".eh_frame", ".debug_frame", ".gcc_except_table",
       ".ARM.exidx", ".ARM.extab", ".gopclntab", ".llvm_stackmaps", ".symtab"});
}

Seeds elf_seeds(const File& sample) {
  return ElfFile(sample).file().bytes.size() > kLargestSample ? Seeds() : whole(sample);
}

// Whatever looks like a DW_CFA_def_cfa_expression that can be reduced.
Seeds expression_seeds(const File& sample) {
  constexpr uint8_t kDefCfaExpression = 0x0f;
  const ElfFile elf(sample);
  const Section* section = elf.find_section(".eh_frame");
  const uint8_t arch = std::ranges::find(all_archs(), &elf.arch()) - all_archs().begin();
  Seeds seeds;
  for (Bytes rest = section == nullptr ? Bytes() : section->bytes; rest.size() > 2;
       rest = rest.subspan(1)) {
    if (rest[0] != kDefCfaExpression) continue;
    try {
      const Bytes body = slice(rest, 2, rest[1]);
      if (reduce_expression(elf.arch(), body, ExpressionUse::cfa, 0).location.has_base())
        seeds.push_back(raw<uint16_t>(arch).append(as_text(body)));
    } catch (const Error&) {
      continue;
    }
  }
  return seeds;
}

Seeds lsda_seeds(const File& sample) {
  const ElfFile elf(sample);
  const Section* section = elf.find_section(".gcc_except_table");
  return section == nullptr ? Seeds() : Seeds{raw<uint8_t>(0).append(as_text(section->bytes))};
}

}  // namespace

std::vector<Target> binary_targets() {
  return {{"elf", run_elf, elf_seeds},
          {"cfi", run_peers, cfi_seeds},
          {"expression", run_expression, expression_seeds},
          {"lsda", run_lsda, lsda_seeds},
          {"exidx", run_tables, exidx_seeds},
          {"gopclntab", run_tables, go_seeds},
          {"sframe", run_tables, sframe_seeds},
          {"stack-map", run_stack_map, stack_map_seeds},
          {"emulator", run_emulator, emulator_seeds}};
}

}  // namespace unspool::fuzz
