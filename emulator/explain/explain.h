// Puts faults into words, for any kind of report.
#pragma once

#include "emulator/check/check.h"
#include "emulator/decode/decoder.h"
#include "emulator/decode/llvm_mc.h"
#include "emulator/flow/stated_rows.h"
#include "formats/elf/source_lines.h"

namespace unspool {

struct ListedInstruction {
  Address address;
  std::string text;
  std::string stated;  // the rule in question, before this instruction
  bool is_first_affected;
};

struct Explanation {
  const Symbol* symbol = nullptr;
  std::string headline;  // "wrong CFA"
  std::string reg;       // empty if the fault is not about a rule
  std::string stated;
  std::string actual;
  std::string stated_row;
  std::string derived_row;
  std::string reason;
  std::string fingerprint;
  std::string cause_key;  // equal for faults in different functions that have one cause
  std::optional<SourceLine> line;
  size_t instruction_count = 0;
  std::vector<ListedInstruction> listing;
  std::string consequence;
  std::string fix;
};

// Not for sharing between threads.
class Explainer {
 public:
  // `table` is what was judged in place of the binary's own rows, if anything was.
  Explainer(const Binary& binary, const RowSource* table);

  Explanation explain(const Fault& fault);

 private:
  void explain_rule(const Fault& fault, Explanation& explanation);
  std::string suggest_fix(const Fault& fault, const std::optional<Located>& previous);
  std::string fingerprint(const Fault& fault, const Symbol* symbol);
  const Row* stated_row(const Fault& fault, Address address);
  std::string text_of(const Located& located);

  const Binary& binary_;
  const Arch& arch_;
  std::vector<const RowSource*> judged_;
  std::map<uint8_t, std::pair<std::unique_ptr<EntryMap>, std::unique_ptr<StatedRows>>> rows_;
  Decoder decoder_;
  Disassembler disassembler_;
  SourceLines lines_;
};

}  // namespace unspool
