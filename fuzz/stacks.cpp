// Recordings, cores and runtime layouts, through the walker and every way to print a stack.
#include "report/stacks/listing.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Compression.h>

#include "formats/decompress.h"
#include "formats/process/jit_dump.h"
#include "formats/process/kallsyms.h"
#include "formats/process/perf_map.h"
#include "fuzz/elf_builder.h"
#include "fuzz/process_files.h"
#include "fuzz/target.h"
#include "report/stacks/call_tree.h"
#include "report/stacks/pprof.h"
#include "report/stacks/summary.h"
#include "walker/replay/replay.h"

namespace unspool::fuzz {
namespace {

void print_stacks(FunctionRef<void(Modules&, StackSink)> unwind) {
  Modules modules({{}, {.file = "", .roots = {}}, {"", TablePolicy::Repair::never}});
  StackListing text_listing;
  StackListing json_listing;
  StackListing script_listing;
  PprofProfile pprof;
  StackSummary summary(StackSummary::Origin::recording, false);
  CallTree tree;
  std::string text;
  unwind(modules, [&](const Stack& stack) {
    std::string json;
    json_listing.add_json(stack, json);
    text_listing.add_text(stack, text);
    script_listing.add_perf_script(stack, json);
    pprof.add(stack);
    summary.add(stack);
    tree.add(stack);
  });
  tree.write_folded([&](std::string_view line) { text += line; });
  require_harmless(text + as_top(tree, 10) + summary.text({}));
  keep(as_flame_graph(tree, "input"));
  keep(pprof.finish());
  keep(modules.finish());
}

void run_recording(Bytes input) {
  const File file = file_in_memory(as_text(input));
  print_stacks(
      [&](Modules& modules, StackSink sink) { unwind_recording(file, modules, {}, sink); });
}

void print_core(const File& file, const Layout* layout) {
  print_stacks(
      [&](Modules& modules, StackSink sink) { unwind_core(file, modules, {layout}, sink); });
}

void run_core(Bytes input) {
  static const Layout kArk = load_layout("ark");
  print_core(file_in_memory(as_text(input)), input.size() % 2 == 0 ? nullptr : &kArk);
}

void run_layout(Bytes input) {
  static const File kCore = file_in_memory(core_of(ElfFile(file_in_memory(
      build_elf({find_arch("x86_64"),
                 {{".text", 0x1000, std::string(64, '\xc3'), SHF_ALLOC | SHF_EXECINSTR}}})))));
  const Layout layout = parse_layout(file_in_memory(as_text(input)));
  print_core(kCore, &layout);
}

constexpr Address kJitCode = 0x1000;

void run_jit_dump(Bytes input) {
  const JitDump dump(file_in_memory(as_text(input)));
  for (const std::optional<uint64_t> time : {std::optional<uint64_t>(), {1}, {5}}) {
    const JitDump::Found found = dump.find(kJitCode, time);
    require(found.function == nullptr || found.function->range.contains(kJitCode),
            "a function holds its address");
  }
}

void run_perf_map(Bytes input) {
  const PerfMap map(file_in_memory(as_text(input)));
  const PerfMap::Function* found = map.find(kJitCode, 0).function;
  require(found == nullptr || found->range.contains(kJitCode), "a function holds its address");
}

void run_kallsyms(Bytes input) {
  const File file = file_in_memory(as_text(input));
  for (Kallsyms symbols : {Kallsyms(file), Kallsyms::of_any_order(file)})
    keep(symbols.function_at(symbols.address_of("_text").value_or(0) + 1));
}

void run_compressed(Bytes input) {
  constexpr uint64_t kLimit = 1 << 24;
  if (is_compressed(input)) decompress(input, kLimit, [](Bytes piece) { keep(piece); });
}

// One library for each architecture is enough.
bool is_mapped(const File& sample) { return sample.path.ends_with("-catch.so"); }

Seeds recording_seeds(const File& sample) {
  return is_mapped(sample) ? recordings_of(ElfFile(sample)) : Seeds();
}

Seeds core_seeds(const File& sample) {
  return is_mapped(sample) ? Seeds{core_of(ElfFile(sample))} : Seeds();
}

// These need no sample, so they come with any one.
bool is_chosen(const File& sample) { return sample.path.ends_with("v8.layout"); }

Seeds jit_dump_seeds(const File& sample) {
  const std::array<uint32_t, 10> header{0x4a695444, 1, 40};
  const std::array<uint64_t, 8> load{uint64_t{64} << 32, 2, 0, kJitCode, kJitCode, 16, 1, 'f'};
  const std::array<uint64_t, 8> move{uint64_t{64} << 32 | 1, 4, 0, 0, 0, kJitCode - 8, 16, 1};
  return is_chosen(sample) ? Seeds{raw(header) + raw(load) + raw(move)} : Seeds();
}

Seeds perf_map_seeds(const File& sample) {
  return is_chosen(sample) ? Seeds{"ff0 20 JS:*f a.js:1\n0x1000 8 g\r\n1004 10"} : Seeds();
}

Seeds kallsyms_seeds(const File& sample) {
  return is_chosen(sample) ? Seeds{"ff00 T _text\nff80 d data\nfe00 t probe\t[driver]\n"} : Seeds();
}

Seeds compressed_seeds(const File& sample) {
  if (!is_chosen(sample)) return {};
  llvm::SmallVector<uint8_t> compressed;
  llvm::compression::zstd::compress(llvm::arrayRefFromStringRef(as_text(sample.bytes)), compressed);
  return {std::string(as_text(compressed))};
}

Seeds layout_seeds(const File& sample) {
  return sample.path.ends_with(".layout") ? whole(sample) : Seeds();
}

}  // namespace

std::vector<Target> stack_targets() {
  return {{"recording", run_recording, recording_seeds},
          {"core", run_core, core_seeds},
          {"layout", run_layout, layout_seeds},
          {"jitdump", run_jit_dump, jit_dump_seeds},
          {"perf-map", run_perf_map, perf_map_seeds},
          {"kallsyms", run_kallsyms, kallsyms_seeds},
          {"compressed", run_compressed, compressed_seeds}};
}

}  // namespace unspool::fuzz
