#include "emulator/explain/explain.h"

#include <fmt/ranges.h>

#include "base/hash.h"
#include "base/text.h"
#include "emulator/explain/code_hash.h"
#include "emulator/explain/directives.h"

namespace unspool {
namespace {

struct Wording {
  std::string_view headline;
  std::string_view reason;
};

Wording wording_of(Cause cause) {
  switch (cause) {
    case Cause::wrong_value: break;
    case Cause::corrupt_entry: return {"corrupt unwind entry", ""};
    case Cause::corrupt_stack_map: return {"corrupt stack map", ""};
    case Cause::misplaced_record: return {"misplaced stack-map record", ""};
    case Cause::wrong_frame_size: return {"wrong frame size of a stack-map record", ""};
    case Cause::wrong_root: return {"wrong GC root", ""};
    case Cause::unproven_record: return {"stack-map record not checked", ""};
    case Cause::unreached_code:
      return {"unreached code", "no path that could be followed leads here"};
    case Cause::indirect_jump:
      return {"jump to unknown targets",
              "this jump is made inside a frame, and where it goes is not known"};
    case Cause::undecodable:
      return {"undecodable instruction", "these bytes are no instruction that unspool knows"};
    case Cause::lost_value:
      return {"value not followed",
              "the rule relies on a value that went where the emulator does not follow"};
    case Cause::stack_switch:
      return {"switch of stacks",
              "this code moves to another context, which its rows may describe"};
    case Cause::opaque_rule:
      return {"rule not evaluated",
              "the rule is not a register or a word of memory plus a constant"};
    case Cause::guessed_path:
      return {"doubt on a guessed path",
              "the rule would be wrong if a guess at a jump's targets is right"};
    case Cause::callee_pops:
      return {"doubt about a callee",
              "the rule depends on whether a callee pops an argument, and balance does not tell"};
    case Cause::unknown_entry_state:
      return {"unknown entry state",
              "nothing visibly reaches this code, and its returns do not suit its first row"};
    case Cause::too_complex: return {"function too complex", "it passes the emulator's limits"};
    case Cause::no_rows: return {"code without unwind rows", "no entry describes this code"};
    case Cause::below_stack_pointer:
      return {"rule that is right by luck",
              "it reads below the stack pointer, where a signal handler may write"};
  }
  return {};
}

std::string what_is(const Arch& arch, Register reg) {
  if (reg == kCfa) return "stack pointer";
  return reg == kPc ? "return address" : std::string(arch.name_of(reg));
}

std::string rule_text(const Arch& arch, const Location& rule, Register reg, bool is_signed) {
  return to_string(arch, rule, reg) + (reg == kPc && is_signed ? " (signed)" : "");
}

std::string consequence_of(const Finding& finding, const Arch& arch) {
  const bool loses_stack = finding.reg == kCfa || finding.reg == kPc;
  if (loses_stack) {
    return finding.at_call
               ? "It is wrong at a call: exceptions, and every stack that passes through here, "
                 "break."
               : "It is wrong only between calls: a stack sampled here loses every caller.";
  }
  return fmt::format(
      "{} gets a wrong {}.",
      finding.at_call
          ? "It is wrong at a call: an exception handler, or a debugger in an outer frame,"
          : "It is wrong only between calls: a caller that is sampled or debugged from here",
      arch.name_of(finding.reg));
}

void explain_record(const Fault& fault, Explanation& explanation) {
  explanation.stated = fault.stated;
  explanation.actual = fault.actual;
  switch (fault.first.cause) {
    case Cause::corrupt_stack_map:
      explanation.consequence =
          "A table of this file has no safepoints, and a collector's walk fails.";
      break;
    case Cause::misplaced_record:
      explanation.consequence = "A runtime that looks for this record does not find it.";
      break;
    case Cause::wrong_frame_size:
      explanation.reg = "frame_size";
      explanation.consequence = "A runtime that steps by frame sizes loses every caller.";
      break;
    case Cause::wrong_root:
      explanation.consequence =
          "A moving collector misses a pointer, and overwrites something else.";
      break;
    default: break;
  }
}

}  // namespace

Explainer::Explainer(const Binary& binary, const RowSource* table)
    : binary_(binary),
      arch_(binary.arch()),
      judged_(binary.sources().begin(), binary.sources().end()),
      decoder_(arch_),
      disassembler_(arch_),
      lines_(binary) {
  if (table != nullptr) judged_.assign({table});
}

const Row* Explainer::stated_row(const Fault& fault, Address address) {
  auto& [extents, rows] = rows_[fault.first.claim];
  if (!extents) {
    extents = std::make_unique<EntryMap>(std::span(&judged_.at(fault.first.claim), 1));
    rows = std::make_unique<StatedRows>(*extents);
  }
  rows->trim(fault.function.begin);
  const RangedRow* stated = rows->at(address);
  return stated == nullptr ? nullptr : &stated->row;
}

std::string Explainer::text_of(const Located& located) {
  return disassembler_.text_of(code_at(binary_.elf(), located.address), located);
}

std::string Explainer::suggest_fix(const Fault& fault, const std::optional<Located>& previous) {
  const Finding& finding = fault.first;
  const Row* stated = stated_row(fault, finding.range.begin);
  if (stated == nullptr) return "";
  if (fault.source == Source::exidx)
    return "describe the whole prologue with `.save`, `.vsave`, `.pad` and `.setfp`";
  std::vector<Register> wrong{finding.reg};
  for (const Finding& other : fault.others) {
    if (other.range.begin == finding.range.begin) wrong.push_back(other.reg);
  }
  const std::vector<std::string> directives = directives_for(arch_, *stated, finding.actual, wrong);
  if (directives.empty())
    return "keep the frame's address in a register, and base the CFA on that with `.cfi_def_cfa`";

  const bool runs_on = previous && ((*previous)->flow == Flow::next ||
                                    (*previous)->flow == Flow::call || previous->is_conditional());
  const std::string place =
      runs_on
          ? fmt::format("after `{}`", text_of(*previous))
          : fmt::format(
                "before `{}`",
                text_of(
                    Cursor(decoder_, binary_.elf(), {finding.range.begin, finding.thumb}).next()));
  const bool follows_epilogue = previous && !runs_on && finding.range.begin != fault.function.begin;
  return fmt::format(
      "{}, add `{}`{}", place, fmt::join(directives, "` and `"),
      follows_epilogue
          ? ", or put `.cfi_remember_state` before the epilogue above and `.cfi_restore_state` here"
          : "");
}

void Explainer::explain_rule(const Fault& fault, Explanation& explanation) {
  const Finding& finding = fault.first;
  const Register reg = finding.reg;
  explanation.reg = reg == kPc ? "ra" : arch_.name_of(reg);
  explanation.stated = rule_text(arch_, finding.stated, reg, finding.stated_signed);

  std::optional<Located> previous;
  for (Cursor cursor(decoder_, binary_.elf(), {finding.context, finding.thumb});
       cursor.position().address < finding.range.end;) {
    const Located located = cursor.next();
    if (located.address < finding.range.begin) previous = located;
    if (located.address >= finding.range.begin && explanation.instruction_count++ > 0) continue;
    const Row* row = stated_row(fault, located.address);
    const std::string rule =
        row == nullptr ? "" : rule_text(arch_, row->rule_for(reg), reg, row->signed_ra);
    explanation.listing.push_back(
        {located.address, text_of(located), rule, located.address >= finding.range.begin});
  }
  if (finding.cause != Cause::wrong_value) return;

  const Location actual = finding.actual.rule_for(reg);
  explanation.actual = rule_text(arch_, actual, reg, finding.actual.signed_ra);
  explanation.headline =
      reg == kCfa ? "wrong CFA"
                  : "wrong rule for " + (reg == kPc ? "the return address" : explanation.reg);
  const std::string where = actual.kind == Location::Kind::undefined
                                ? "nowhere that a rule can name"
                                : explanation.actual;
  explanation.reason =
      fmt::format("{} = {}, but {}the caller's {} is {}", explanation.reg, explanation.stated,
                  finding.during_call ? "during this call " : "", what_is(arch_, reg), where);
  if (finding.path != 0) explanation.reason += fmt::format(" on the path from {:#x}", finding.path);
  if (const Row* row = stated_row(fault, finding.range.begin))
    explanation.stated_row = describe_row(arch_, *row, arch_.callee_saved);
  explanation.derived_row = describe_row(arch_, finding.actual.to_row(), arch_.callee_saved);
  explanation.consequence = consequence_of(finding, arch_);
  explanation.fix = suggest_fix(fault, previous);

  // The same mistake after the same kind of instruction, whatever the size of the frame.
  const std::string culprit = previous ? text_of(*previous) : "";
  const auto shape = [&](const Location& rule) {
    return fmt::format("{}{}", std::to_underlying(rule.kind), rule.has_base() ? rule.base : 0);
  };
  explanation.cause_key = fmt::format(
      "{} {} {} {} {}",
      reg < kMaxRegisters && actual.kind == Location::Kind::undefined ? kNoRegister : reg,
      shape(finding.stated), shape(actual), finding.at_call,
      actual.kind == Location::Kind::undefined ? "" : culprit.substr(0, culprit.find(' ')));
}

// It has no address in it. A function without a name is known by its shape.
std::string Explainer::fingerprint(const Fault& fault, const Symbol* symbol) {
  std::string facts =
      fmt::format("{} {} ", name_of(fault.first.cause), fault.source ? name_of(*fault.source) : "");
  if (symbol != nullptr) facts += symbol->name.substr(0, symbol->name.find_first_of(".@", 1));
  if (is_about_stack_map(fault.first.cause)) facts += " " + fault.detail;
  if (symbol == nullptr && fault.first.cause != Cause::corrupt_stack_map)
    facts += hex(shape_of(decoder_, binary_.elf(), fault.function, fault.first.thumb));
  const auto add = [&](const Finding& finding) {
    if (finding.cause != Cause::wrong_value) return;
    facts += fmt::format(" {}={}/{}", finding.reg, to_string(arch_, finding.stated, finding.reg),
                         to_string(arch_, finding.actual.rule_for(finding.reg), finding.reg));
  };
  add(fault.first);
  std::ranges::for_each(fault.others, add);
  return fmt::format("{:016x}", hash_bytes(bytes_of(facts), fault.first.history));
}

Explanation Explainer::explain(const Fault& fault) {
  decoder_.trim();
  const Finding& finding = fault.first;
  const Wording wording = wording_of(finding.cause);
  Explanation explanation;
  // A record's address may be the first after its function.
  const bool is_record = is_about_stack_map(finding.cause);
  if (finding.cause != Cause::corrupt_stack_map)
    explanation.symbol =
        binary_.function_at(is_record ? fault.function.begin : finding.range.begin);
  explanation.headline = wording.headline;
  explanation.reason = fault.detail.empty() ? wording.reason : fault.detail;
  explanation.cause_key = name_of(finding.cause);
  if (finding.reg != kNoRegister) explain_rule(fault, explanation);
  if (is_record) explain_record(fault, explanation);
  explanation.fingerprint = fingerprint(fault, explanation.symbol);
  if (fault.verdict() != Verdict::note) {
    // A row goes wrong because of the instruction before it, which is where the directive belongs.
    const auto first =
        std::ranges::find(explanation.listing, true, &ListedInstruction::is_first_affected);
    const bool has_culprit =
        first != explanation.listing.begin() && explanation.fix.starts_with("after");
    const Address own = finding.range.begin - (is_record && finding.at_call ? 1 : 0);
    explanation.line = lines_.at(has_culprit ? first[-1].address : own);
  }
  return explanation;
}

}  // namespace unspool
