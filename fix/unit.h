// One source, assembled one way: what has been made of it so far, and what is left.
#pragma once

#include "fix/agreement.h"
#include "fix/fix.h"

namespace unspool {

class Unit {
 public:
  // Assembles and checks the source as it is on disk.
  Unit(Sources& sources, const FixJob& job);

  // Those that may be edited for it. None unless it is assembly.
  const std::set<const SourceText*>& files() const { return files_; }

  bool has_faults() const;
  bool may_be_improved() const;

  // What a round plans with.
  struct Survey {
    Trace trace;
    Frames frames;
  };
  Survey survey(SiteTable& table);
  Party party_for(const Survey& survey) const;
  void note_plan(const Procedure& procedure, const Plan& plan);

  // Assembles and checks the edited files. If this returns false, the unit will be more cautious
  // once it has started over.
  bool rebuild();

  // Gives up on what the edits have made worse, and returns whether there was any such thing.
  bool exclude_harm() { return exclude_spoilt_functions() || exclude_unreached_code(); }

  // The edits have been taken back.
  void start_over();

  FixReport report() const;

 private:
  struct Build;

  void note_lines(const Trace& trace);
  bool exclude_spoilt_functions();
  bool exclude_unreached_code();
  Leftover describe(Leftover::Reason reason, Address function, Address trouble) const;
  std::map<Address, Leftover> leftovers() const;

  const std::string& source_;
  Assembler assembler_;
  std::set<const SourceText*> files_;
  std::shared_ptr<Build> original_;
  std::shared_ptr<Build> build_;  // of the text as it now is
  bool copies_operands_ = true;

  // Functions, by their start.
  std::set<Address> spoilt_once_;
  std::set<Address> excluded_;
  std::set<Address> edited_;
  std::map<Address, bool> created_;  // with whether it has a frame
  std::set<Address> code_labels_;
  std::set<Address> data_;  // that only looks like code
  std::map<Address, Obstacle> obstacles_;
  std::map<Address, RegisterSet> unsaved_;
  std::map<Address, Leftover> skipped_;

  std::set<Address> holes_;  // where code starts that nothing is seen to reach
  std::map<Address, std::pair<std::string, uint32_t>> lines_;
};

}  // namespace unspool
