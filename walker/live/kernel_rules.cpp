#include "walker/live/kernel_rules.h"

#include "arch/process.h"
#include "runtime/bpf/unwinder.h"

namespace unspool {
namespace {

// The register in which Go keeps the current goroutine, on the one architecture whose switches of
// stack the kernel follows.
std::optional<Register> goroutine_register(const Arch& arch) {
  if (arch.link_register || !process_abi(arch).go_keeps_frame_pointer) return std::nullopt;
  return arch.find_register("r14");
}

Row frame_record_row(const Arch& arch) {
  const FrameRecord& record = arch.frame_record;
  Row row;
  row.cfa = Location::value(record.pointer, record.end * arch.word_size);
  row.ra = Location::memory(kCfa, (record.return_address - record.end) * arch.word_size);
  row.set(record.pointer, Location::memory(kCfa, (record.link - record.end) * arch.word_size));
  return row;
}

// By way of g->m->curg->sched, where systemstack saves its own SP, and morestack its caller's SP
// and PC. Only Go 1.18 to 1.20 are left so, and they agree on the offsets.
Lowered scheduler_rule(const Arch& arch, Register goroutine, bool has_saved_caller) {
  constexpr int32_t kThread = 0x30;
  constexpr int32_t kCurrentGoroutine = 0xc0;
  constexpr int32_t kSavedSp = 0x38;
  constexpr int32_t kSavedPc = 0x40;
  std::array<uwt_move, 4> moves{{{kCfa, goroutine, 1, 0, kThread, 0},
                                 {kCfa, kCfa, 1, 0, kCurrentGoroutine, 0},
                                 {kCfa, kCfa, 1, 0, kSavedSp, arch.word_size},
                                 {kPc, kCfa, 1, 0, -arch.word_size, 0}}};
  if (has_saved_caller) {
    moves[2] = {kPc, kCfa, 1, 0, kSavedPc, 0};
    moves[3] = {kCfa, kCfa, 1, 0, kSavedSp, 0};
  }
  Lowered rule{};
  rule.opcode.command = UWT_BY_MOVES;
  rule.opcode.kept = (RegisterSet::of(kSp) | RegisterSet::of(kFp)).bits();
  rule.opcode.moves = moves.size();
  std::ranges::copy(moves, rule.moves.begin());
  return rule;
}

}  // namespace

Lowered rule_for(const Arch& arch, const Row& row) {
  Lowered rule{};
  lower(arch, arch.frame_pointers(), row, rule);
  return rule;
}

Lowered outermost_rule(const Arch& arch) {
  Row row = arch.entry_row();
  row.ra = Location::undefined();
  return rule_for(arch, row);
}

std::optional<Lowered> frame_pointer_rule(const Arch& arch) {
  if (!arch.frame_record.ends_frame) return std::nullopt;
  return rule_for(arch, frame_record_row(arch));
}

std::optional<Lowered> go_switch_rule(const Arch& arch, const GoInstruction& here, bool after_call,
                                      std::optional<int64_t> offset) {
  const std::optional<Register> goroutine = goroutine_register(arch);
  if (!goroutine) return std::nullopt;
  const bool grows_stack = here.function == "runtime.morestack";
  if (here.depth == 0 && after_call && (grows_stack || here.function == "runtime.systemstack"))
    return scheduler_rule(arch, *goroutine, grows_stack);
  Row row = frame_record_row(arch);
  if (!offset || (here.depth > 0 && row.cfa.offset != offset)) return std::nullopt;
  row.cfa = Location::value(kFp, *offset);
  if (here.depth == 0) row.set(kFp, Location());
  return rule_for(arch, row);
}

void adapt_table(std::span<uwt_opcode> opcodes, const Binary& binary) {
  const Arch& arch = binary.arch();
  RegisterSet scratch = arch.general() - arch.callee_saved;
  if (arch.link_register) scratch.erase(*arch.link_register);
  const bool has_go = std::ranges::count(binary.sources(), Source::gopclntab, &RowSource::kind) > 0;
  const std::optional<Register> goroutine = has_go ? goroutine_register(arch) : std::nullopt;
  for (uwt_opcode& opcode : opcodes) {
    // A row may name a scratch register at a call, if no callee writes it.
    opcode.kept |= scratch.bits();
    const auto source = static_cast<Source>(opcode.flags & UWT_SOURCE_MASK);
    if (source == Source::repaired) opcode.flags |= UWT_CONFIRMED;
    if (!goroutine || (source != Source::gopclntab && source != Source::debug_frame)) continue;
    // A switch of stacks needs these two, which Go's rows leave out. A function with a frame saves
    // the frame pointer below its return address.
    opcode.kept |= RegisterSet::of(*goroutine).bits();
    if (opcode.command == UWT_FROM_STACK && opcode.base == kSp && opcode.offset > arch.word_size)
      opcode.slots.fp = 2 * arch.word_size;
  }
}

}  // namespace unspool
