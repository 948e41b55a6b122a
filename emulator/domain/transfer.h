// Runs effects on abstract states.
#pragma once

#include "base/interner.h"
#include "emulator/domain/image.h"
#include "emulator/domain/state.h"

namespace unspool {

// How a Value of kind table_entry came from memory: (entry << shift), then the Value's offset.
struct TableRead {
  Address table;
  uint32_t range;  // an IndexRange, whose multiples are byte offsets into the table
  uint8_t size;
  uint8_t is_signed : 1;
  uint8_t is_negated : 7;  // the entry is subtracted from the offset
  uint8_t shift;
  uint8_t has_base;  // the Value's offset is that of an address, rather than a number
};

class TransferFunctions {
 public:
  explicit TransferFunctions(const Image& image);

  // All but the flow. `name` is unique to this instruction, and names the values that it makes up.
  void execute(const Located& located, uint32_t name, State& state);

  // What a call itself does: it leaves `return_address` in the link register, or pushes it.
  void link(const Located& call, Value return_address, State& state) const;

  // Whether knowing that `condition` holds would tell anything, and adding what it tells.
  static bool is_informative(Condition condition, const State& state);
  static void assume(Condition condition, State& state);

  // As is the exit of a probe loop the first time round.
  static bool is_impossible(Condition condition, const State& state);

  Value plus(Value value, int64_t constant) const;

  const TableRead& table_read(Value entry) const { return table_reads_[entry.id()][0]; }
  std::span<const TableRead> table_reads() const { return table_reads_.elements(); }

  void forget();

  // Whether the code in hand runs whenever its function does.
  bool is_sure_to_run = true;

  // What the code was seen to do since forget_uses().
  void forget_uses();

  std::vector<Range> data_in_code;     // what was loaded from executable sections
  RegisterSet saves;                   // the callee-saved registers that were stored in the stack
  RegisterSet restores;                // those that were loaded back from it
  bool uses_callee_saved = false;      // what one held on entry was used as an address
  CalleeSummary frame_use;             // what was done above the CFA
  std::vector<Address> code_pointers;  // addresses of code that were put in registers

 private:
  Value sum(Value a, Value b, uint32_t name);
  Value difference(Value a, Value b, uint32_t name);
  Value shifted(Value value, unsigned bits);
  static Value masked(Value value, int64_t bits, uint32_t name);
  Value extended(Value value, unsigned bytes, bool is_signed);
  Value load(const Effect& effect, const State& state);
  Value load_fixed(Address address, const Effect& effect);
  Value entry_of(const TableRead& read, int64_t offset);
  void store(const Effect& effect, State& state);
  void note_store(Value address, unsigned size, Value value, bool is_address_sure);
  void set_sp(const Effect& effect, Value value, uint32_t name, State& state) const;
  Value compute(const Effect& effect, const Located& located, uint32_t name, const State& state);

  const Image& image_;
  const Arch& arch_;
  std::optional<Register> plt_base_;
  Interner<TableRead> table_reads_;
};

}  // namespace unspool
