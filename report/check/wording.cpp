#include "report/check/wording.h"

#include <fmt/ranges.h>

#include "base/text.h"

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
              "the stack pointer is lost here, as in a switch to another context"};
    case Cause::opaque_rule:
      return {"rule not evaluated",
              "the rule is not a register or a word of memory plus a constant"};
    case Cause::guessed_path:
      return {"doubt on a guessed path",
              "the rule would be wrong if a guess at a jump's targets is right"};
    case Cause::callee_pops:
      return {"doubt about a callee",
              "the rule depends on what a callee does to the stack pointer, which no return shows"};
    case Cause::unknown_entry_state:
      return {"unknown entry state",
              "nothing visibly reaches this code, and its returns do not suit its first row"};
    case Cause::too_complex: return {"function too complex", "it passes the emulator's limits"};
    case Cause::out_of_reach:
      return {"rows that no run-time unwinder can find",
              "exceptions and backtrace() reach only an .eh_frame that .eh_frame_hdr leads to; "
              "compile with `-fasynchronous-unwind-tables`, and link with `--eh-frame-hdr`"};
    case Cause::no_rows: return {"code without unwind rows", "no entry describes this code"};
    case Cause::convention:
      return {"register that is not kept",
              "the function hands it back changed, as its callers expect"};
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

std::string rule_text(const Arch& arch, const Location& rule, Register reg, bool is_signed,
                      SigningKey key) {
  return to_string(arch, rule, reg).append(describe_signature(reg == kPc && is_signed, key));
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

std::string words_for(const Arch& arch, const RecordProblem& problem, const Explanation& so_far) {
  using enum RecordProblem::Kind;
  const auto root = [&](std::string_view words) {
    return fmt::format("the root {} {}", so_far.stated, words);
  };
  switch (problem.kind) {
    case function_starts_elsewhere: return "its function does not start where the stack map says";
    case past_function: return "the record's address is past the end of its function";
    case inside_instruction: return "the record's address is inside an instruction";
    case not_after_call: return "the safepoint does not follow a call";
    case frame_size:
      return fmt::format("the frame size is given as {}, but is {}", so_far.stated, so_far.actual);
    case conflicting_roots:
      return "two objects give this call different roots, as when a linker folds or replaces a "
             "function";
    case unfit_register: return root("is in a register that cannot hold one");
    case in_frame_register: return root("is in the register that holds the frame's address");
    case in_scratch_register: return root("is in a register that the callee may overwrite");
    case scratch_base: return root("is based on a register that does not survive the call");
    case base_outside_frame:
      return root("is based on a register that does not point into the frame");
    case outside_frame: return root("lies outside the frame");
    case in_callee_frame: return root("lies below the frame, where the callee's is");
    case among_arguments: return root("lies among the call's arguments");
    case below_frame: return root("lies below the frame");
    case above_frame: return root("lies above the frame, in its caller's");
    case overlaps_save: return root("overlaps the saved " + what_is(arch, problem.saved));
    case misaligned: return root("is misaligned");
    case unreached: return "no path that could be followed leads here";
    case unknown_sp: return "the stack pointer is not known here";
    case unknown_convention:
      return root(
          fmt::format("relies on what calling convention {} preserves", problem.convention));
    case unknown_extent: return root("is in a part of the frame whose extent is not known");
  }
  return "";
}

void explain_record(const Arch& arch, const Fault& fault, Explanation& explanation) {
  if (const std::optional<RecordProblem>& problem = fault.record) {
    if (problem->root) explanation.stated = to_string(arch, *problem->root);
    if (problem->kind == RecordProblem::Kind::frame_size) {
      const bool is_dynamic = problem->stated_size == MapRecord::kDynamicFrame;
      explanation.stated = is_dynamic ? "dynamic" : std::to_string(problem->stated_size);
      explanation.actual = problem->actual_size ? std::to_string(*problem->actual_size) : "dynamic";
    }
    explanation.reason = words_for(arch, *problem, explanation);
  }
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

std::string words_for(const Arch& arch, const Fix& fix) {
  using enum Fix::Kind;
  if (fix.kind == describe_prologue)
    return "describe the whole prologue with `.save`, `.vsave`, `.pad` and `.setfp`";
  if (fix.kind == keep_frame_address)
    return "keep the frame's address in a register, and base the CFA on that with `.cfi_def_cfa`";
  std::vector<std::string> directives;
  for (const Directive& directive : fix.directives)
    directives.push_back(to_string(arch, directive));
  std::string text =
      fmt::format("{} `{}`, add `{}`", fix.kind == directives_after ? "after" : "before",
                  fix.anchor.text, fmt::join(directives, "` and `"));
  if (fix.kind == restore_state) {
    text +=
        ", or put `.cfi_remember_state` before the epilogue above and `.cfi_restore_state` here";
  } else if (fix.last) {
    text += fmt::format(", and undo that after `{}`", fix.last->text);
  }
  return text;
}

// The same mistake after the same kind of instruction, whatever the size of the frame.
std::string cause_key_of(const Diagnosis& diagnosis) {
  const Finding& finding = diagnosis.fault.first;
  const Location actual = finding.actual.rule_for(finding.reg);
  const bool is_gone = actual.kind == Location::Kind::undefined;
  std::string mnemonic;
  for (const ListedInstruction& line : diagnosis.listing) {
    if (!line.is_first_affected && !is_gone) mnemonic = line.text.substr(0, line.text.find(' '));
  }
  const auto form = [](const Location& rule) {
    return fmt::format("{}{}", std::to_underlying(rule.kind), rule.has_base() ? rule.base : 0);
  };
  return fmt::format("{} {} {} {} {}",
                     finding.reg < kMaxRegisters && is_gone ? kNoRegister : finding.reg,
                     form(finding.stated), form(actual), finding.at_call, mnemonic);
}

void explain_rule(const Arch& arch, const Diagnosis& diagnosis, Explanation& explanation) {
  const Finding& finding = diagnosis.fault.first;
  const Register reg = finding.reg;
  explanation.reg = rule_name(arch, reg);
  explanation.stated =
      rule_text(arch, finding.stated, reg, finding.stated_signed, finding.stated_key);
  explanation.instruction_count = diagnosis.instruction_count;
  for (const ListedInstruction& line : diagnosis.listing) {
    const std::string rule =
        line.stated ? rule_text(arch, *line.stated, reg, line.stated_signed, finding.stated_key)
                    : "";
    explanation.listing.push_back({line.address, line.text, rule, line.is_first_affected});
  }
  if (!finding.is_wrong_rule()) return;

  const Location actual = finding.actual.rule_for(reg);
  explanation.actual = rule_text(arch, actual, reg, finding.actual.signed_ra, finding.actual.key);
  explanation.headline =
      reg == kCfa ? "wrong CFA"
                  : "wrong rule for " + (reg == kPc ? "the return address" : explanation.reg);
  const std::string where = actual.kind == Location::Kind::undefined
                                ? "nowhere that a rule can name"
                                : explanation.actual;
  explanation.reason =
      fmt::format("{} = {}, but {}the caller's {} is {}", explanation.reg, explanation.stated,
                  finding.during_call ? "during this call " : "", what_is(arch, reg), where);
  if (finding.path != 0) explanation.reason += fmt::format(" on the path from {:#x}", finding.path);
  if (diagnosis.stated_row)
    explanation.stated_row = describe_row(arch, *diagnosis.stated_row, arch.callee_saved);
  explanation.derived_row = describe_row(arch, finding.actual.to_row(), arch.callee_saved);
  explanation.consequence = consequence_of(finding, arch);
  if (diagnosis.fix) explanation.fix = words_for(arch, *diagnosis.fix);
  explanation.cause_key = cause_key_of(diagnosis);
}

}  // namespace

std::string rule_name(const Arch& arch, Register reg) {
  return std::string(reg == kPc ? "ra" : arch.name_of(reg));
}

std::string_view reason_for(Cause cause) { return wording_of(cause).reason; }

Explanation put_into_words(const Arch& arch, const Diagnosis& diagnosis) {
  const Fault& fault = diagnosis.fault;
  const Wording wording = wording_of(fault.first.cause);
  Explanation explanation;
  explanation.headline = wording.headline;
  explanation.reason = fault.damage.empty() ? wording.reason : fault.damage;
  explanation.cause_key = name_of(fault.first.cause);
  if (fault.first.reg != kNoRegister) explain_rule(arch, diagnosis, explanation);
  if (fault.first.cause == Cause::no_rows) {
    explanation.consequence =
        fault.first.at_call
            ? "It makes a call: exceptions, and every stack that passes through here, break."
            : "It makes no call: only a stack sampled here loses its callers.";
  }
  if (const std::optional<Fix>& fix = diagnosis.fix) {
    for (const Directive& directive : fix->directives)
      explanation.new_lines.push_back(to_string(arch, directive));
  }
  if (is_about_stack_map(fault.first.cause)) explain_record(arch, fault, explanation);
  return explanation;
}

std::string to_string(const Arch& arch, const Directive& directive) {
  using enum Directive::Kind;
  const auto name = [&](Register reg) {
    return fmt::format("{}{}", arch.assembler_prefix, arch.name_of(reg));
  };
  const Register reg = directive.reg;
  switch (directive.kind) {
    case def_cfa: return fmt::format(".cfi_def_cfa {}, {}", name(reg), directive.offset);
    case adjust_cfa_offset: return fmt::format(".cfi_adjust_cfa_offset {}", directive.offset);
    case offset: return fmt::format(".cfi_offset {}, {}", name(reg), directive.offset);
    case rel_offset: return fmt::format(".cfi_rel_offset {}, {}", name(reg), directive.offset);
    case register_: return fmt::format(".cfi_register {}, {}", name(reg), name(directive.other));
    case restore: return ".cfi_restore " + name(reg);
    case undefined: return ".cfi_undefined " + name(reg);
    case negate_ra_state: return ".cfi_negate_ra_state";
    case escape: return fmt::format(".cfi_escape {:#x}", fmt::join(directive.bytes, ", "));
  }
  return "";
}

}  // namespace unspool
