// The plain meaning of effects, on numbers, held against what an instruction really did.
#pragma once

#include "corpus/effects/trial.h"
#include "emulator/decode/lifter.h"

namespace unspool::test {

// Where one of our registers is in a trial.
uint64_t& value_of(const Arch& arch, trial_registers& registers, Register reg);

class Prediction {
 public:
  using Number = std::optional<uint64_t>;  // nothing where the effects do not claim a value

  Prediction(const Arch& arch, const Located& located, const trial& before, Bytes memory);

  Number destination() const { return destination_; }
  bool writes(Range range) const;

  // Empty if the trial did what was predicted.
  std::string mistake_in(const trial& after) const;

  // Whether the last byte of each certain store has changed. Nothing if there is no such store.
  std::optional<bool> is_width_confirmed(const trial& after) const;

 private:
  struct Store {
    Range range;
    Number value;
    bool is_certain;
  };

  uint64_t wrapped(uint64_t value) const { return low_bits(value, arch_.word_size * 8); }
  Number read(uint64_t address, unsigned size) const;
  Number result_of(const Effect& effect, uint64_t a, uint64_t b) const;
  void run(const Effect& effect);
  void predict_store(const Effect& effect);
  std::optional<bool> holds(Condition condition) const;
  std::string mistake_in_memory(const trial& after) const;
  Number byte_after(const trial& after, uint64_t address) const;

  const Arch& arch_;
  Located located_;
  Bytes memory_;
  uint64_t flags_;
  std::array<Number, kNoRegister + 1> registers_;
  std::array<Number, kNoRegister + 1> alternatives_;  // what a `select` may have chosen instead
  std::vector<Store> stores_;
  bool stores_anywhere_ = false;
  bool may_be_skipped_ = false;
  Number destination_;
};

}  // namespace unspool::test
