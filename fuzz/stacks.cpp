// Recordings, cores and runtime layouts, through the walker and every way to print a stack.
#include "report/stacks/listing.h"

#include "fuzz/elf_builder.h"
#include "fuzz/process_files.h"
#include "fuzz/target.h"
#include "report/stacks/call_tree.h"
#include "report/stacks/summary.h"
#include "walker/replay/replay.h"

namespace unspool::fuzz {
namespace {

void print_stacks(FunctionRef<void(Modules&, StackSink)> unwind) {
  Modules modules({{}, {.file = "", .roots = {}}, {"", TablePolicy::Repair::never}});
  StackFormatter text_formatter;
  StackFormatter json_formatter;
  StackSummary summary(StackSummary::Origin::recording, false);
  CallTree tree;
  std::string text;
  unwind(modules, [&](const Stack& stack) {
    std::string json;
    json_formatter.add_json(stack, json);
    text_formatter.add_text(stack, text);
    summary.add(stack);
    tree.add(stack);
  });
  tree.write_folded([&](std::string_view line) { text += line; });
  require_harmless(text + summary.text({}));
  keep(as_flame_graph(tree, "input"));
  keep(modules.finish());
}

void run_recording(Bytes input) {
  const File file = file_in_memory(as_text(input));
  print_stacks(
      [&](Modules& modules, StackSink sink) { unwind_recording(file, modules, {}, sink); });
}

void print_core(const File& file, const Layout* layout) {
  print_stacks([&](Modules& modules, StackSink sink) { unwind_core(file, modules, {layout}, sink); });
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

// One library for each architecture is enough.
bool is_mapped(const File& sample) { return sample.path.ends_with("-catch.so"); }

Seeds recording_seeds(const File& sample) {
  return is_mapped(sample) ? recordings_of(ElfFile(sample)) : Seeds();
}

Seeds core_seeds(const File& sample) {
  return is_mapped(sample) ? Seeds{core_of(ElfFile(sample))} : Seeds();
}

Seeds layout_seeds(const File& sample) {
  return sample.path.ends_with(".layout") ? whole(sample) : Seeds();
}

}  // namespace

std::vector<Target> stack_targets() {
  return {{"recording", run_recording, recording_seeds},
          {"core", run_core, core_seeds},
          {"layout", run_layout, layout_seeds}};
}

}  // namespace unspool::fuzz
