// A step by a rule or through a signal frame follows what the binary or the kernel says. The other
// steps guess, so each first checks that it would arrive just after a call, in mapped code.
#include "walker/step/cursor.h"

namespace unspool {

StackCursor::StackCursor(const ThreadState& thread, const AddressSpace& code, Memory data)
    : arch(*thread.arch),
      space(code),
      memory(data),
      regs{.pc = *thread.pc & arch.code_address_mask,
           .pc_mask = arch.code_address_mask,
           .valid = static_cast<uint32_t>(thread.known.bits()),
           .after_call = 0,
           .values = {},
           .vector_granules = thread.vector_granules},
      time_(thread.time) {
  std::ranges::copy(thread.values, regs.values);
  // A signature takes the bits that addresses leave free, and a sample does not say how many.
  if (arch.signs_return_addresses) regs.pc_mask = space.address_mask(sp());
}

std::optional<uint64_t> StackCursor::get(Register reg) const {
  if (reg >= UWT_REGISTERS || (regs.valid >> reg & 1) == 0) return std::nullopt;
  return regs.values[reg];
}

void StackCursor::set(Register reg, uint64_t value) {
  regs.values[reg] = low_bits(value, arch.word_size * 8);
  regs.valid |= 1U << reg;
}

Site* StackCursor::site_at(uint64_t pc, bool after_call) {
  if (latest_mapping_ == nullptr || !latest_mapping_->range.contains(pc))
    latest_mapping_ = space.find_frame(pc, after_call);
  if (latest_mapping_ == nullptr) return nullptr;
  return &latest_mapping_->module->site(arch, pc - latest_mapping_->origin, after_call, time_);
}

bool StackCursor::is_return_address(uint64_t word) {
  Site* site = site_at(word & regs.pc_mask, true);
  return site != nullptr && site->follows_call(arch, arch.code_address(word).mode);
}

bool StackCursor::has_frames_above() {
  constexpr unsigned kWordsToSearch = 512;
  for (unsigned index = 0; index < kWordsToSearch; ++index) {
    const uint64_t word = memory.read(sp() + index * arch.word_size, arch.word_size).value_or(0);
    const Site* site = site_at(word & regs.pc_mask, true);
    if (site != nullptr && site->place.address && is_return_address(word)) return true;
  }
  return false;
}

std::optional<uint64_t> StackCursor::read(uint64_t address, unsigned size) {
  address = low_bits(address, arch.word_size * 8);
  const std::optional<uint64_t> value = memory.read(address, size);
  if (!value) unreadable_ = address;
  return value;
}

uwt_status StackCursor::failure(uwt_status otherwise) const {
  if (!unreadable_) return otherwise;
  return memory.is_wild(*unreadable_) ? UWT_CORRUPT_STACK : UWT_STACK_TRUNCATED;
}

bool StackCursor::has_run_out() const {
  constexpr uint64_t kLargestUsualFrame = 1 << 20;
  return unreadable_ && *unreadable_ - sp() < kLargestUsualFrame;
}

// The frame pointer points at the frame's record, and the rule says where in the frame that is.
void StackCursor::recover_stack_pointer(const uwt_table& table, const uwt_opcode& opcode) {
  if (opcode.base != kSp || opcode.command == UWT_SIGNAL || !frame_pointer()) return;
  std::array<uwt_move, UWT_MAX_MOVES> moves{};
  for (const uwt_move& move :
       std::span(moves.data(), uwt_moves_of(&table, &opcode, moves.data()))) {
    if (move.target != arch.frame_record.pointer || move.base != kCfa || move.load == 0 ||
        move.index != 0)
      continue;
    const uint64_t cfa = *frame_pointer() + arch.frame_record.link * arch.word_size - move.offset;
    set(kSp, std::max(sp(), cfa - opcode.offset));
  }
}

uwt_status StackCursor::step_by_rule(const Rule& rule) {
  if (!std::exchange(is_sp_exact_, true)) recover_stack_pointer(*rule.table, *rule.opcode);
  // If a proved row names a scratch register at a call, the proof showed that no callee writes it.
  if (regs.after_call == 0) interrupted_ = regs.valid;
  if (rule.is_proved) regs.valid |= interrupted_ & ~arch.callee_saved.bits();
  // The step would clear the bit that says which instruction set the caller is in.
  const uint64_t mask = std::exchange(regs.pc_mask, regs.pc_mask | 1);
  const uwt_status status = run(rule, regs);
  mode = arch.code_address(regs.pc).mode;
  regs.pc &= mask;
  regs.pc_mask = mask;
  return status;
}

uwt_status StackCursor::run(const Rule& rule, uwt_registers& on) {
  uwt_memory reader{[](void* self, uint64_t address, void* buffer, size_t size) {
                      const auto word = static_cast<StackCursor*>(self)->read(address, size);
                      if (word) *static_cast<uint64_t*>(buffer) = *word;
                      return word.has_value();
                    },
                    this};
  const uwt_status status = uwt_step(rule.table, rule.opcode, &on, &reader);
  if (status == UWT_STACK_TRUNCATED) return failure(status);
  unreadable_.reset();
  return status;
}

bool StackCursor::lacks_vector_length(const Rule& rule) const {
  return regs.vector_granules == 0 && !arch.scalable_vectors.usual_granules.empty() &&
         uwt_has_index(rule.table, rule.opcode);
}

// Tries each length. It settles nothing in a frame whose return address is below its vectors.
bool StackCursor::find_vector_length(const Rule& rule) {
  std::vector<uint16_t> possible;
  for (const uint16_t granules : arch.scalable_vectors.usual_granules) {
    uwt_registers caller = regs;
    caller.vector_granules = granules;
    if (is_sp_exact_ && run(rule, caller) == UWT_OK && is_return_address(caller.pc))
      possible.push_back(granules);
  }
  unreadable_.reset();
  if (possible.size() == 1) regs.vector_granules = possible[0];
  return possible.size() == 1;
}

bool StackCursor::step_by_own_record(const Rule& rule) {
  const FrameRecord& record = arch.frame_record;
  std::array<uwt_move, UWT_MAX_MOVES> all{};
  const std::span moves(all.data(), uwt_moves_of(rule.table, rule.opcode, all.data()));
  if (!frame_pointer() || std::ranges::count(moves, record.pointer, &uwt_move::target) == 0)
    return false;
  // The callee kept a record, and this frame saves the frame pointer, so it has one too.
  if (!is_sp_exact_) return step_by_frame_pointer();

  // If the frame pointer is still a caller's, the record that it points to is not this frame's.
  const auto pc = read(*frame_pointer() + record.return_address * arch.word_size, arch.word_size);
  const auto agrees_with_record = [&](uint16_t granules) {
    uwt_registers caller = regs;
    caller.vector_granules = granules;
    return pc && run(rule, caller) == UWT_OK && caller.pc == (*pc & regs.pc_mask) &&
           caller.values[record.pointer] != *frame_pointer();
  };
  return std::ranges::any_of(arch.scalable_vectors.usual_granules, agrees_with_record) &&
         step_by_frame_pointer();
}

std::optional<uint64_t> StackCursor::saved_by_signal(const SignalTrampoline& trampoline,
                                                     Register reg) {
  const size_t index = std::ranges::find(arch.signal_order, reg) - arch.signal_order.begin();
  return read(sp() + trampoline.registers_offset + index * arch.word_size, arch.word_size);
}

uwt_status StackCursor::step_signal(const SignalTrampoline& trampoline) {
  uwt_registers interrupted = regs;
  for (const Register reg : arch.signal_order) {
    if (reg == kNoRegister) continue;
    const std::optional<uint64_t> value = saved_by_signal(trampoline, reg);
    if (!value) return failure(UWT_STACK_TRUNCATED);
    if (reg == kPc) {
      interrupted.pc = *value;
    } else {
      interrupted.values[reg] = *value;
    }
  }
  regs = interrupted;
  regs.pc &= regs.pc_mask;
  regs.valid = interrupted_ = arch.general().bits();
  regs.after_call = 0;
  is_sp_exact_ = true;
  return UWT_OK;
}

bool StackCursor::step_unseen_signal() {
  constexpr uint64_t kLargestSignalFrame = 1 << 17;
  return std::ranges::any_of(arch.signal_trampolines, [&](const SignalTrampoline& trampoline) {
    // A handler may have a stack of its own, and then only a core has the other one.
    const uint64_t other_sp = saved_by_signal(trampoline, kSp).value_or(0);
    const bool is_a_stack = other_sp - sp() < kLargestSignalFrame ||
                            (memory.is_whole && memory.read(other_sp, arch.word_size));
    return is_code(saved_by_signal(trampoline, kPc).value_or(0)) && is_a_stack &&
           step_signal(trampoline) == UWT_OK;
  });
}

bool StackCursor::step_by_frame_pointer() {
  const FrameRecord& record = arch.frame_record;
  const uint64_t pointer = frame_pointer().value_or(0);
  const auto slot = [&](int index) { return pointer + index * arch.word_size; };
  if (pointer % arch.word_size != 0 || slot(record.link) < sp()) return false;
  const auto link = read(slot(record.link), arch.word_size);
  const auto pc = read(slot(record.return_address), arch.word_size);
  if (!link || !pc || !is_return_address(*pc)) return false;
  step_to(pc, slot(record.end), *link);
  return true;
}

bool StackCursor::step_frameless(const Location& cfa, const Location& return_address) {
  if (cfa != Location::value(kSp, cfa.offset)) return false;
  const uint64_t caller_sp = sp() + cfa.offset;
  std::optional<uint64_t> pc;
  if (return_address == Location::value(return_address.base)) pc = get(return_address.base);
  if (return_address == Location::memory(kCfa, return_address.offset))
    pc = read(caller_sp + return_address.offset, arch.word_size);
  if (!pc || !is_return_address(*pc)) return false;
  step_to_caller(*pc, caller_sp);
  return true;
}

void StackCursor::step_to_caller(uint64_t pc, uint64_t stack_pointer) {
  regs.pc = pc & regs.pc_mask;
  regs.after_call = 1;
  regs.valid &= arch.callee_saved.bits();
  set(kSp, stack_pointer);
}

void StackCursor::step_to(std::optional<uint64_t> pc, uint64_t stack_pointer,
                          uint64_t frame_pointer) {
  has_pc = pc.has_value();
  regs.pc = pc.value_or(0) & regs.pc_mask;
  regs.after_call = 1;
  regs.valid = interrupted_ = 0;
  set(kSp, stack_pointer);
  set(arch.frame_record.pointer, frame_pointer);
  is_sp_exact_ = arch.frame_record.ends_frame;
  unreadable_.reset();
}

}  // namespace unspool
