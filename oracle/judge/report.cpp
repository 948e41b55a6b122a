#include "oracle/judge/report.h"

#include <llvm-c/Disassembler.h>
#include <llvm/Support/TargetSelect.h>

#include "base/text.h"

namespace unspool::oracle {
namespace {

std::string instruction_at(const Evidence& evidence, Address address) {
#define UNSPOOL_REGISTER(name)        \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##Disassembler();
  UNSPOOL_REGISTER(X86)
  UNSPOOL_REGISTER(AArch64)
  UNSPOOL_REGISTER(ARM)
  UNSPOOL_REGISTER(RISCV)
#undef UNSPOOL_REGISTER
  const Arch& arch = evidence.binary().arch();
  const Visited& visited = evidence.visited().at(address);
  const std::string features =
      std::string(arch.llvm_features) + (visited.thumb ? ",+thumb-mode" : "");
  const std::unique_ptr<void, decltype(&LLVMDisasmDispose)> context(
      LLVMCreateDisasmCPUFeatures(std::string(arch.llvm_triple).c_str(), "", features.c_str(),
                                  nullptr, 0, nullptr, nullptr),
      LLVMDisasmDispose);
  const Bytes bytes = evidence.binary().elf().bytes_at(address);
  std::vector code(bytes.begin(), bytes.begin() + std::min<size_t>(bytes.size(), visited.size));
  std::array<char, 128> text{};
  if (!context || LLVMDisasmInstruction(context.get(), code.data(), code.size(), address,
                                        text.data(), text.size()) == 0)
    return to_hex(code);
  std::ranges::replace(text, '\t', ' ');
  return std::string(trimmed(text.data()));
}

std::string name_of_function(const Binary& binary, Address address) {
  constexpr size_t kLongestName = 100;
  const Symbol* symbol = binary.function_at(address);
  return symbol == nullptr ? "" : printable(symbol->name.substr(0, kLongestName)) + " ";
}

void print_remarks(const Evidence& evidence, const Judgement& judgement, Kind kind,
                   const ReportOptions& options) {
  std::map<Address, std::vector<const Remark*>> by_function;
  for (const Remark& remark : judgement.remarks) {
    if (remark.kind == kind) by_function[remark.function].push_back(&remark);
  }
  if (by_function.empty()) return;
  const Binary& binary = evidence.binary();
  fmt::print("{} {} {}: {}\n", kKindNames[std::to_underlying(kind)], binary.arch().name,
             printable(binary.elf().file().path), counted(by_function.size(), "function"));

  std::vector<std::pair<Address, std::vector<const Remark*>>> largest_first(by_function.begin(),
                                                                            by_function.end());
  std::ranges::stable_sort(largest_first, std::greater(),
                           [](const auto& function) { return function.second.size(); });
  for (const auto& [function, remarks] : largest_first | std::views::take(options.functions)) {
    fmt::print("  {}at {:#x}: {} of its addresses\n", name_of_function(binary, remarks[0]->address),
               function, remarks.size());
    for (const Remark* remark : remarks | std::views::take(options.addresses)) {
      fmt::print("    {:#x}  {:28}  {}\n", remark->address,
                 instruction_at(evidence, remark->address), remark->text);
    }
  }
}

struct Totals {
  uint64_t addresses = 0, covered = 0, repaired = 0, confirmed = 0;
  std::array<uint64_t, kKindNames.size()> remarks{};

  void add(const Judgement& judgement) {
    addresses += judgement.addresses;
    covered += judgement.covered;
    repaired += judgement.repaired;
    confirmed += judgement.confirmed;
    for (const Remark& remark : judgement.remarks) ++remarks[std::to_underlying(remark.kind)];
  }

  void print(std::string_view name) const {
    const uint64_t with_truth = addresses - remarks[std::to_underlying(Kind::no_truth)];
    fmt::print("{:9} {:7.2f}% {:9} {:9}", addresses,
               100.0 * covered / std::max<uint64_t>(with_truth, 1), repaired, confirmed);
    for (size_t kind = 0; kind < remarks.size(); ++kind)
      fmt::print(" {:{}}", remarks[kind], kKindNames[kind].size());
    fmt::print("  {}\n", name);
  }
};

}  // namespace

bool print_report(std::span<const Evidence* const> files, const ReportOptions& options) {
  std::vector<Judgement> judgements;
  for (const Evidence* file : files) judgements.push_back(judge(*file));
  for (const Kind kind : options.kinds) {
    for (size_t i = 0; i < files.size(); ++i)
      print_remarks(*files[i], judgements[i], kind, options);
  }

  fmt::print("\naddresses  covered  repaired confirmed");
  for (const std::string_view name : kKindNames) fmt::print(" {}", name);
  fmt::print("\n");
  std::map<std::string_view, Totals> by_arch;
  Totals all;
  for (size_t i = 0; i < files.size(); ++i) {
    const Binary& binary = files[i]->binary();
    by_arch[binary.arch().name].add(judgements[i]);
    all.add(judgements[i]);
    if (!options.by_file) continue;
    Totals own;
    own.add(judgements[i]);
    own.print(printable(binary.elf().file().path));
  }
  for (const auto& [name, totals] : by_arch) totals.print(name);
  all.print("all");

  for (size_t kind = 0; kind < all.remarks.size(); ++kind) {
    if (is_fault(static_cast<Kind>(kind)) && all.remarks[kind] > 0) return true;
  }
  return false;
}

}  // namespace unspool::oracle
