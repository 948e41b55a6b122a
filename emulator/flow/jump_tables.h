// Where an indirect jump within a function can go.
#pragma once

#include "emulator/flow/graph.h"

namespace unspool {

class JumpTables {
 public:
  JumpTables(const Image& image, Decoder& decoder, const Graph& graph, TransferFunctions& transfer,
             StatedRows& rows);

  // A guess normally has to suit the stated row at its target. A bold one need not.
  void reset(bool is_bold) {
    boundaries_.clear();
    tables_read_.clear();
    is_bold_ = is_bold;
  }

  // The targets of `jump`, whose destination is a table entry or a place in a table of code. They
  // are guesses unless `is_certain` and a comparison bounded the index.
  std::vector<JumpTarget> targets_from_table(const Node& jump, Value destination,
                                             const State& state, bool is_certain);

  // For a computed goto: the labels of the function whose addresses are taken, and those that suit
  // a jump.
  std::vector<Address> labels() const;
  std::vector<JumpTarget> guess_among(std::span<const Address> labels, const Node& jump,
                                      const State& state);

 private:
  enum class Guess : uint8_t { plausible, unused, beyond_table };
  Guess weigh_place(const Node& jump, Address target);
  bool add_checked_targets(const Node& jump, Value destination, uint32_t count, const State& state,
                           std::vector<JumpTarget>& targets);
  std::optional<CodeAddress> read_target(const Node& jump, Value destination, uint32_t index) const;
  Guess weigh_guess(const Node& jump, CodeAddress target, const State& state);
  bool runs_into_data(CodeAddress target);
  bool is_found_by_sweep(CodeAddress target);
  bool starts_instruction(const Region& region, CodeAddress target);
  std::optional<Address> read_entry(Value destination, uint32_t index) const;
  Address next_table_after(Address table);

  const Image& image_;
  Decoder& decoder_;
  const Graph& graph_;
  TransferFunctions& transfer_;
  StatedRows& rows_;
  bool is_bold_ = false;
  std::vector<Address> tables_read_;                 // sorted
  std::map<Address, std::vector<bool>> boundaries_;  // of the instructions of each region swept
};

}  // namespace unspool
