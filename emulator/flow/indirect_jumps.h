#pragma once

#include "emulator/flow/jump_tables.h"
#include "emulator/flow/workspace.h"

namespace unspool {

// Gives a function's indirect jumps their targets. Each step returns whether the graph grew.
class IndirectJumps {
 public:
  IndirectJumps(Workspace& work, Decoder& decoder);

  // See JumpTables::reset.
  void reset(bool is_bold) {
    tables_.reset(is_bold);
    hole_starts_.clear();
    hubs_.clear();
  }

  // By what the states say of each destination.
  bool resolve();

  // For when nothing else makes the graph grow.
  bool guess();

  bool has_unresolved() const { return !unresolved_.empty(); }

 private:
  std::vector<JumpTarget> targets_of(uint32_t block);
  std::vector<JumpTarget> share_targets(uint32_t block, Value table,
                                        FunctionRef<std::vector<JumpTarget>()> find_own);
  std::optional<JumpTarget> unbound_target(const Node& jump, Address slot) const;
  bool guess_among(std::vector<Address> labels, std::span<const uint32_t> jumps);
  bool guess_holes(std::span<const uint32_t> jumps);
  bool release_withheld_calls(bool has_unknown_targets);

  Workspace& work_;
  Decoder& decoder_;
  std::vector<Address> hole_starts_;  // labels that guess_holes() has made up
  JumpTables tables_;
  llvm::DenseMap<uint64_t, std::vector<CodeAddress>> hubs_;  // by table; see share_targets()
  std::vector<uint32_t> unresolved_;  // blocks that end with a jump to nowhere known
};

}  // namespace unspool
