// One frame's registers, and each way of moving them on to the caller's.
#pragma once

#include "formats/process/memory.h"
#include "walker/modules/address_space.h"

namespace unspool {

class StackCursor {
 public:
  StackCursor(const ThreadState& thread, const AddressSpace& code, Memory data);

  const Arch& arch;
  const AddressSpace& space;
  const Memory memory;
  uwt_registers regs;
  bool has_pc = true;
  std::optional<Mode> mode;  // of the code at the PC, if a rule has just given it

  uint64_t sp() const { return regs.values[kSp]; }
  std::optional<uint64_t> get(Register reg) const;
  void set(Register reg, uint64_t value);
  std::optional<uint64_t> frame_pointer() const { return get(arch.frame_record.pointer); }

  // Null outside mapped code.
  Site* site_at(uint64_t pc, bool after_call);
  bool is_code(uint64_t word) const {
    return space.find_frame(word & regs.pc_mask, true) != nullptr;
  }

  // Code that a call or a signal handler returns to, as far as can be seen.
  bool is_return_address(uint64_t word);

  // Whether the stack above has any, as it does when a return address was overwritten with zeros.
  bool has_frames_above();

  // A read that fails is remembered until the next step, to say why the stack ends.
  std::optional<uint64_t> read(uint64_t address, unsigned size);
  uwt_status failure(uwt_status otherwise) const;

  void forget_failure() { unreadable_.reset(); }

  // Whether that read was as far above SP as a frame might reach.
  bool has_run_out() const;

  uwt_status step_by_rule(const Rule& rule);
  uwt_status step_signal(const SignalTrampoline& trampoline);

  // For the rule of a scalable frame, in a recording or a core that does not have the vector
  // length.
  bool lacks_vector_length(const Rule& rule) const;
  bool find_vector_length(const Rule& rule);
  bool step_by_own_record(const Rule& rule);

  // These guess, so each does nothing and returns false unless it comes to mapped code.
  bool step_unseen_signal();
  bool step_by_frame_pointer();
  bool step_frameless(const Location& cfa, const Location& return_address);

  // To a caller that has kept the registers that a call keeps.
  void step_to_caller(uint64_t pc, uint64_t stack_pointer);

  // To a caller of which only this is known. Where a frame record need not end its frame,
  // `stack_pointer` is only a lower bound.
  void step_to(std::optional<uint64_t> pc, uint64_t stack_pointer, uint64_t frame_pointer);

 private:
  std::optional<uint64_t> saved_by_signal(const SignalTrampoline& trampoline, Register reg);
  uwt_status run(const Rule& rule, uwt_registers& on);
  void recover_stack_pointer(const uwt_table& table, const uwt_opcode& opcode);

  uint64_t time_;
  const Mapping* latest_mapping_ = nullptr;
  std::optional<uint64_t> unreadable_;
  bool is_sp_exact_ = true;
  uint32_t interrupted_ = 0;  // the registers that were known in the last interrupted frame
};

}  // namespace unspool
