// Compares one table's rows with the states of a function.
#pragma once

#include "emulator/domain/finding.h"
#include "emulator/flow/workspace.h"

namespace unspool {

class RowCheck final : public Observer {
 public:
  struct Options {
    uint8_t table;
    RegisterSet registers;  // besides the CFA and the return address
    bool calls_only;
    bool is_pc_thunk;
  };

  // Without `findings`, it only screens.
  RowCheck(const Workspace& work, StatedRows& rows, Options options,
           std::vector<Finding>* findings);

  void before(const Node& node, State& state) override;
  void during_call(const Node& node, State& state) override;
  bool take_interest() override { return std::exchange(has_interest_, false); }

 private:
  void check_row(const Node& node, State& state, const RangedRow& stated, bool during_call);
  void check_rule(const Node& node, const State& state, const Row& row, Register reg,
                  bool during_call);
  void report(const Node& node, const State& state, const Row& row, Register reg, Cause cause,
              bool during_call);
  bool is_surely_off(const Node& node, Value got, Value wanted) const;
  DerivedRow actual_row(const State& state, const Row& row, Address& path) const;

  const Image& image_;
  const Workspace& work_;
  StatedRows& rows_;
  Options options_;
  std::vector<Finding>* findings_;
  bool has_interest_ = false;

  // While the row and these registers stay as they are, a row that was right still is.
  const RangedRow* last_right_ = nullptr;
  RegisterSet relied_on_;
  // By register, one more than the index of its last finding.
  std::array<uint32_t, kNoRegister> open_{};
};

// Only a handler's return leads to such an entry, whatever its rows say.
bool starts_with_trampoline(const Image& image, Range entry);

// Compares a signal trampoline's rows with the layout of the kernel's frame. Nothing if the entry
// is no trampoline.
std::optional<std::vector<Finding>> check_trampoline(const Image& image, StatedRows& rows,
                                                     Range entry, RegisterSet registers);

}  // namespace unspool
