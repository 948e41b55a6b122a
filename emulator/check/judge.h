// Compares one table's rows with the states of a function.
#pragma once

#include "emulator/flow/function.h"

namespace unspool {

class Judge final : public Observer {
 public:
  struct Terms {
    uint8_t claim;
    RegisterSet registers;  // besides the CFA and the return address
    bool calls_only;
    bool is_pc_thunk;
  };

  // Without `findings`, it only screens.
  Judge(const Image& image, Function& function, StatedRows& rows, Terms terms,
        std::vector<Finding>* findings);

  void before(const Node& node, State& state) override;
  void during_call(const Node& node, State& state) override;
  bool take_interest() override { return std::exchange(has_interest_, false); }

 private:
  void judge(const Node& node, State& state, const RangedRow& stated, bool during_call);
  void judge_rule(const Node& node, const State& state, const Row& row, Register reg,
                  bool during_call);
  void report(const Node& node, const State& state, const Row& row, Register reg, Cause cause,
              bool during_call);
  DerivedRow actual_row(const State& state, const Row& row, Address& path) const;

  const Image& image_;
  Function& function_;
  StatedRows& rows_;
  Terms terms_;
  std::vector<Finding>* findings_;
  bool has_interest_ = false;

  // While the row and these registers stay as they are, a row that was right still is.
  const RangedRow* last_right_ = nullptr;
  RegisterSet relied_on_;
  std::array<uint32_t, kNoRegister>
      open_{};  // by register, one more than the index of its last finding
};

// Judges a signal trampoline's rows against the layout of the kernel's frame. Nothing if the entry
// is no trampoline.
std::optional<std::vector<Finding>> judge_trampoline(const Image& image, StatedRows& rows,
                                                     Range entry, RegisterSet registers);

}  // namespace unspool
