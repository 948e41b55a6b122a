// A finding has only addresses and rules. This decodes the few instructions that lead up to it, and
// works out which directives are missing, and after which instruction they belong.
#include "emulator/explain/diagnosis.h"

#include "emulator/decode/llvm_mc.h"
#include "emulator/explain/code_hash.h"
#include "emulator/flow/stated_rows.h"

namespace unspool {
namespace {

class Diagnoser {
 public:
  Diagnoser(const Program& program, const RowSource* table)
      : program_(program),
        sources_(program.sources().begin(), program.sources().end()),
        decoder_(program),
        disassembler_(program.arch(), program.extensions()) {
    if (table != nullptr) sources_.assign({table});
  }

  Diagnosis diagnose(Fault from) {
    decoder_.trim();
    Diagnosis diagnosis{std::move(from)};
    const Fault& fault = diagnosis.fault;
    const Finding& finding = fault.first;
    // A record's address is a return address, and may be the first after its function.
    const bool is_record = is_about_stack_map(finding.cause);
    diagnosis.culprit = finding.range.begin - (is_record && finding.at_call ? 1 : 0);
    if (finding.cause == Cause::corrupt_stack_map) return diagnosis;

    diagnosis.symbol = program_.function_at(is_record ? fault.function.begin : finding.range.begin);
    if (diagnosis.symbol == nullptr)
      diagnosis.code_hash = code_hash(decoder_, program_, fault.function, finding.mode);
    if (finding.reg != kNoRegister) diagnose_rule(diagnosis);
    return diagnosis;
  }

 private:
  const Row* stated_row(const Fault& fault, Address address) {
    auto& [extents, rows] = rows_[fault.first.table];
    if (!extents) {
      extents = std::make_unique<EntryMap>(std::span(&sources_.at(fault.first.table), 1));
      rows = std::make_unique<StatedRows>(*extents);
    }
    rows->trim(fault.function.begin);
    const RangedRow* stated = rows->at(address);
    return stated == nullptr ? nullptr : &stated->row;
  }

  ListedInstruction list(const Fault& fault, const Located& located) {
    const Row* row = stated_row(fault, located.address);
    return {located.address, disassembler_.text_of(program_.code_at(located.address), located),
            row == nullptr ? std::nullopt : std::optional(row->rule_for(fault.first.reg)),
            row != nullptr && row->signed_ra, located.address >= fault.first.range.begin};
  }

  void diagnose_rule(Diagnosis& diagnosis) {
    const Fault& fault = diagnosis.fault;
    const Finding& finding = fault.first;
    std::optional<Located> previous;
    std::optional<Located> last;
    for (Cursor cursor(decoder_, program_, {finding.context, finding.mode});
         cursor.position().address < finding.range.end;) {
      const Located located = cursor.next();
      const bool is_affected = located.address >= finding.range.begin;
      (is_affected ? last : previous) = located;
      if (is_affected) ++diagnosis.instruction_count;
      if (diagnosis.instruction_count <= 1) diagnosis.listing.push_back(list(fault, located));
    }
    const Row* stated = stated_row(fault, finding.range.begin);
    if (!finding.is_wrong_rule() || stated == nullptr) return;
    diagnosis.stated_row = std::make_shared<Row>(*stated);
    diagnosis.fix = find_fix(diagnosis, previous);
    // A directive holds until the next, so one that is needed only for a while has to be undone.
    if (last && (*last)->flow == Flow::next && finding.range.end < fault.function.end) {
      const Row* next = stated_row(fault, finding.range.end);
      if (next != nullptr && next->rule_for(finding.reg) == finding.stated)
        diagnosis.fix->last = list(fault, *last);
    }
    // A row goes wrong because of the instruction before it, which is where the directive belongs.
    if (diagnosis.fix->kind == Fix::Kind::directives_after)
      diagnosis.culprit = diagnosis.fix->anchor.address;
  }

  Fix find_fix(const Diagnosis& diagnosis, const std::optional<Located>& previous) {
    const Fault& fault = diagnosis.fault;
    const Finding& finding = fault.first;
    if (fault.source == Source::exidx) return {Fix::Kind::describe_prologue};
    std::vector<Register> wrong{finding.reg};
    for (const Finding& other : fault.others) {
      if (other.range.begin == finding.range.begin) wrong.push_back(other.reg);
    }
    std::vector<Directive> directives =
        directives_for(program_.arch(), *diagnosis.stated_row, finding.actual, wrong);
    if (directives.empty()) return {Fix::Kind::keep_frame_address};

    const bool runs_on =
        previous && ((*previous)->flow == Flow::next || (*previous)->flow == Flow::call ||
                     previous->is_conditional());
    if (runs_on)
      return {Fix::Kind::directives_after, list(fault, *previous), std::move(directives)};
    const bool follows_epilogue = previous && finding.range.begin != fault.function.begin &&
                                  finding.actual.cfa != program_.arch().entry_cfa;
    const Located first = Cursor(decoder_, program_, {finding.range.begin, finding.mode}).next();
    return {follows_epilogue ? Fix::Kind::restore_state : Fix::Kind::directives_before,
            list(fault, first), std::move(directives)};
  }

  const Program& program_;
  std::vector<const RowSource*> sources_;  // by Finding::table
  std::map<uint8_t, std::pair<std::unique_ptr<EntryMap>, std::unique_ptr<StatedRows>>> rows_;
  Decoder decoder_;
  Disassembler disassembler_;
};

}  // namespace

Diagnoses diagnose(const Program& program, const CheckOptions& options) {
  Report report = check(program, options);
  Diagnoses diagnoses{report.summary, {}, std::move(report.functions)};
  Diagnoser diagnoser(program, options.table);
  for (Fault& fault : report.faults)
    diagnoses.faults.push_back(diagnoser.diagnose(std::move(fault)));
  return diagnoses;
}

}  // namespace unspool
