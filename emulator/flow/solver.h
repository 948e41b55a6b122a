// Finds the state at every instruction of a graph.
#pragma once

#include "emulator/domain/rules.h"
#include "emulator/flow/graph.h"

namespace unspool {

// Two stack pointers that met, and the instructions that each came from.
struct Disagreement {
  std::array<Value, 2> values;
  std::array<Address, 2> from;
  uint32_t block;   // in which they met
  int64_t highest;  // that SP has on any path that meets there, from the CFA; or kUnbounded
  static constexpr int64_t kUnbounded = INT32_MAX;
};

// Sees each instruction with the state before it, more than once if conditional code splits the
// state. A call is seen again with the state while its callee runs.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void before(const Node& node, State& state) = 0;
  virtual void during_call(const Node& node, State& state) = 0;

  // Whether anything of interest was seen since the last call of this.
  virtual bool take_interest() { return true; }
};

class Solver {
 public:
  struct Options {
    bool takes_guesses = true;
    bool looks_into_callees = false;  // to see which scratch registers they leave alone

    // A scratch register that the code takes every callee to leave alone.
    std::optional<Register> survives_calls{};

    // Watches each block's first visit. Most have no other, and if it found nothing of interest in
    // such a block, a replay can skip it.
    Observer* screen = nullptr;
  };

  Solver(const Image& image, Graph& graph, TransferFunctions& transfer, Callees& callees,
         StatedRows& rows);

  // Returns false if the states did not settle within a bound that is linear in the graph.
  bool solve(const State& initial, Options options);

  // Runs each reached block once more, for the observer.
  void replay(Observer& observer, bool skips_screened = false);

  bool reached(uint32_t block) const { return visits_[block] != 0; }

  // At the end of a reached block, as its last instruction takes effect.
  const State& state_after(uint32_t block) const { return after_[block]; }

  // The state that an edge of this kind carries. It is valid until the next call.
  const State& state_along(uint32_t block, Edge::Kind kind);

  // The first table that the block's indirect jump was seen to use, before loops blurred it.
  Value first_table_seen(uint32_t block) const { return first_tables_.lookup(block); }

  // The scratch registers in which a call was taken to destroy something that an unwinder needs.
  RegisterSet spoiled() const { return spoiled_; }

  // The calls whose destination is this function's own return address.
  const llvm::DenseSet<Address>& calls_that_return() const { return calls_that_return_; }

  const Disagreement* disagreement(Value merged) const;
  int64_t highest_offset(Value sp) const;  // see Disagreement
  const llvm::DenseMap<uint32_t, Disagreement>& disagreements() const { return disagreements_; }

 private:
  bool gather(uint32_t block, State& state);
  enum class Choice : uint8_t { join, keep, replace };
  Choice choose(const State& state, const State& weak, Address address, bool can_replace);
  void merge(State& state, const State& other, uint32_t block, uint32_t name,
             std::array<Address, 2> from);
  void run(uint32_t block, State& state, Observer* observer, uint32_t end);
  void step(const Node& node, State& state, Observer* observer);
  void call(const Node& node, State& state, Observer* observer);
  void run_inlined(const Node& call, State& state, Observer* observer);
  void overwrite_scratch(const Node& call, State& state);
  RegisterSet spared_by(const Node& call, const State& state) const;
  bool is_call_for_stack(const Node& call, const State& state) const;
  bool is_impossible(const Edge& edge) const;
  bool visit(uint32_t block);
  void settle_charges();

  const Image& image_;
  const Arch& arch_;
  Graph& graph_;
  TransferFunctions& transfer_;
  Callees& callees_;
  StatedRows& rows_;
  RegisterSet scratch_registers_;

  const State* initial_ = nullptr;
  Options options_;
  std::vector<State> after_;
  // Where a conditional last instruction did not run.
  llvm::DenseMap<uint32_t, State> after_skipping_;
  std::vector<uint8_t> visits_;
  std::vector<uint8_t> screened_;
  std::vector<uint8_t> dirty_;  // by rank
  llvm::DenseMap<uint32_t, Value> first_tables_;
  llvm::DenseMap<uint32_t, Disagreement> disagreements_;

  RegisterSet spoiled_;
  llvm::DenseSet<Address> calls_that_return_;

  State working_;
  State along_;
  State skipping_;
  bool is_split_ = false;
  uint64_t steps_ = 0;  // that the image has not been charged for
};

}  // namespace unspool
