#pragma once

#include "emulator/check/row_check.h"
#include "emulator/discover/discovery.h"
#include "emulator/flow/callee_pops.h"

namespace unspool {

// One source of the program's rows, or a sidecar.
struct TableUnderTest {
  const EntryMap* extents;
  RegisterSet registers;  // those that its rows speak of
};

struct CheckPlan {
  std::vector<TableUnderTest> tables;
  bool calls_only = false;

  // Gets each function's states before they are gone, with its findings as they then stand. It is
  // sound if every ending adds up; otherwise the states are those of the certain paths alone.
  std::function<void(FixedPoint&, Function&, bool is_sound)> use_states{};

  // For the rows in force in the program itself.
  static CheckPlan of_own_rows(const Image& image) {
    return {{{&image.extents, image.arch.callee_saved}}};
  }
};

// Finds a function's states, and compares the tables with them.
class FunctionCheck final : public FunctionAnalyser {
 public:
  FunctionCheck(const Image& image, const CheckPlan& plan);

  Function analyse(const Root& root) override;

 private:
  void prepare_for(CodeAddress start);
  Function analyse_entry(const Root& root);
  Function analyse_from_first_row(const Root& root);
  Function analyse_block(const Root& root);
  std::optional<State> stated_state(Address address);
  Function analyse_from(const State& initial, const Root& root);
  void look(const State& initial, Function& function);
  void look_closer(const State& initial, Function& function);
  void try_trusting_callees(const State& initial, Function& function);
  void try_insisting(const State& initial, Function& function);
  void finish(Function& function);
  RowCheck make_row_check(Address root, size_t table, bool is_pc_thunk,
                          std::vector<Finding>* findings);
  std::vector<Finding> compare_rows(Address root, bool was_screened);

  const CheckPlan& plan_;
  const State entry_state_;
  // Null where the table is the image's own rows.
  std::vector<std::unique_ptr<StatedRows>> table_rows_;
  FixedPoint::Plan attempt_{};           // how the next look is made
  PopChoice pops_ = PopChoice::certain;  // in the latest look
};

// Both must outlive the result.
MakeAnalyser checking(const Image& image, const CheckPlan& plan);

}  // namespace unspool
