#include "fix/plan/conditions.h"

#include <llvm/ADT/StringExtras.h>

namespace unspool {
namespace {

using llvm::StringRef;

// It was not assembled, so there is only its text to go by.
bool seems_to_move_sp(const Arch& arch, const Statement& statement) {
  const std::string word = StringRef(statement.word).lower();
  const StringRef mnemonic = StringRef(word).ltrim('v');
  if (mnemonic.starts_with("push") || (mnemonic.starts_with("pop") && !word.contains("cnt")))
    return true;
  const std::string operands = StringRef(statement.operands).lower();
  const bool writes_back =
      arch.link_register && (operands.contains('!') || operands.contains("],"));
  const auto is_sp = [&](StringRef operand) {
    return operand.trim(writes_back ? " \t![]" : " \t%") == StringRef(arch.name_of(kSp));
  };
  // Only on x86, which has two syntaxes, may the destination be other than first.
  if (arch.link_register && !writes_back) return is_sp(StringRef(operands).split(',').first);
  return llvm::any_of(llvm::split(operands, ','), is_sp);
}

}  // namespace

const Site* skipped_stack_move(const Arch& arch, const Trace& trace, Range code) {
  const Site* previous = nullptr;
  // From the last gap before its first instruction, which leaves out whatever precedes it.
  const auto events = trace.between(code.begin, code.end - 1);
  const size_t before = trace.between(code.begin, code.begin).size();
  for (const Event& event : events.subspan(before == 0 ? 0 : before - 1)) {
    if (event.is_directive || trace.sites[event.site].gap.is_in_macro) continue;
    const Site* site = &trace.sites[event.site];
    if (previous == nullptr || previous->file != site->file || previous > site) previous = site;
    for (const Site& each : std::span(std::exchange(previous, site), site)) {
      if (each.uses > 0 || each.gap.is_in_macro || each.before == nullptr) continue;
      const bool is_described =
          each.after != nullptr && StringRef(each.after->word).contains_insensitive("cfi");
      if (!is_described && !each.before->is_cfi() && seems_to_move_sp(arch, *each.before))
        return &each;
    }
  }
  return nullptr;
}

}  // namespace unspool
