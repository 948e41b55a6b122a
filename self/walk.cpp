#include "self/walk.h"

#include "runtime/step.h"
#include "self/cache.h"
#include "self/ending.h"
#include "self/rules.h"

namespace unspool::self {
namespace {

constexpr uintptr_t kWord = sizeof(uintptr_t);
constexpr uintptr_t kDeepestSlot = UINT8_MAX * kWord;

constinit Cache cache;

class Stack {
 public:
  void move_to(uintptr_t sp) {
    if (!own_.holds(sp - kDeepestSlot)) own_ = OwnStack::reaching(sp - kDeepestSlot);
  }
  OwnStack own() const { return own_; }

  std::optional<uintptr_t> read(uintptr_t address) {
    return own_.holds(address) ? read_own(address) : read_other(address);
  }

  static uintptr_t read_own(uintptr_t address) {
    uintptr_t word;
    std::memcpy(&word, pointer_to(address), sizeof word);
    return word;
  }

 private:
  [[gnu::noinline]] std::optional<uintptr_t> read_other(uintptr_t address) {
    const Bytes bytes = window_.at(address, sizeof(uintptr_t));
    return bytes.empty() ? std::nullopt : std::optional(read_own(address_of(bytes.data())));
  }

  OwnStack own_;
  Window window_;
};

// Without a branch: which frames use a frame pointer follows no pattern that can be predicted.
uintptr_t choose(bool condition, uintptr_t if_true, uintptr_t if_false) {
  UWT_OPAQUE(if_true);
  UWT_OPAQUE(if_false);
  return __builtin_expect_with_probability(condition, true, 0.5) ? if_true : if_false;
}

// What shortcuts follow.
struct Frame {
  uintptr_t pc;
  uintptr_t sp;
  uintptr_t fp;  // zero if unknown

  uintptr_t base(CacheEntry rule) const { return choose(rule.from_fp(), fp, sp); }
  uintptr_t cfa(CacheEntry rule) const { return base(rule) + rule.offset(); }
};

class Walker {
 public:
  Walker(uwt_registers& regs, uintptr_t fault) : regs_(regs), fault_(fault) {}

  Walked walk_quickly(std::span<uint64_t> pcs) {
    uint64_t* next = pcs.data();
    const uint64_t* const limit = next + pcs.size();
    uwt_status status = UWT_OK;
    while (status == UWT_OK && next != limit) {
      *next++ = regs_.pc;
      enter_frame();
      if (!module_.is_cached()) {
        status = leave_by_new_rule(kThisArch.frame_pointers());
        continue;
      }
      const uint32_t key = module_.key_of(row_address());
      const CacheEntry entry = cache.find(regs_.pc, key);
      if (entry.key() != key) {
        status = leave_and_remember(key);
      } else if (!entry.is_shortcut()) {
        const Lowered& rule = cache.rule_of(entry);
        status = rule.opcode.command == UWT_END ? UWT_ROOT : leave_by(rule);
      } else {
        status = take_shortcuts(entry, next, limit);
      }
    }
    return {static_cast<size_t>(next - pcs.data()), reconsider(status)};
  }

  Walked walk_with_care(std::span<uint64_t> pcs, uintptr_t first_sp) {
    size_t depth = 0;
    uwt_status status = UWT_OK;
    while (status == UWT_OK && depth < pcs.size()) {
      if (depth > 0 || regs_.values[UWT_SP] >= first_sp) pcs[depth++] = regs_.pc;
      enter_frame();
      status = leave_by_new_rule(kThisArch.general() - link_register() - RegisterSet::of(kSp));
    }
    return {depth, reconsider(status)};
  }

 private:
  static RegisterSet link_register() {
    return kThisArch.link_register ? RegisterSet::of(*kThisArch.link_register) : RegisterSet();
  }

  uwt_status reconsider(uwt_status end) const {
    if (end == UWT_NO_RULE && is_first_frame(regs_)) return UWT_ROOT;
    const bool is_overrun =
        end == UWT_ROOT && uwt_is_past_root(&regs_) && has_frames_above(regs_.values[UWT_SP]);
    return is_overrun ? UWT_CORRUPT_STACK : end;
  }

  uintptr_t row_address() const { return regs_.pc - regs_.after_call; }

  void enter_frame() {
    stack_.move_to(regs_.values[UWT_SP]);
    if (!module_.contains(row_address())) modules_.find(row_address(), module_);
  }

  // Leaves this frame, and then its callers for as long as all is as usual. It writes the PC of
  // each but the one at which it stops, which is in `regs_`.
  uwt_status take_shortcuts(CacheEntry rule, uint64_t*& next, const uint64_t* limit) {
    const bool has_fp = (regs_.valid & 1U << UWT_FP) != 0;
    Frame frame{0, static_cast<uintptr_t>(regs_.values[UWT_SP]),
                has_fp ? static_cast<uintptr_t>(regs_.values[UWT_FP]) : 0};
    const uintptr_t cfa = frame.cfa(rule);
    if (cfa <= frame.sp) return UWT_REGISTER_UNKNOWN;
    if (stack_.own().holds(frame.sp - kDeepestSlot) && stack_.own().holds(cfa)) {
      next = hurry(frame, rule, next, limit);
    } else {
      const auto pc = stack_.read(cfa - rule.ra_depth() * kWord);
      if (!pc) return UWT_STACK_TRUNCATED;
      const uintptr_t fp =
          rule.fp_depth() == 0 ? frame.fp : stack_.read(cfa - rule.fp_depth() * kWord).value_or(0);
      frame = {*pc, cfa, fp};
    }
    regs_.pc = frame.pc & regs_.pc_mask;
    regs_.after_call = 1;
    regs_.values[UWT_SP] = frame.sp;
    regs_.values[UWT_FP] = frame.fp;
    regs_.valid = 1U << UWT_SP | (frame.fp != 0 ? 1U << UWT_FP : 0);
    return uwt_is_past_root(&regs_) ? UWT_ROOT : UWT_OK;
  }

  // All that it reads is between the first stack pointer, less kDeepestSlot, and a checked CFA.
  [[gnu::noinline]] uint64_t* hurry(Frame& result, CacheEntry rule, uint64_t* next,
                                    const uint64_t* limit) {
    const uintptr_t pc_mask =
        kThisArch.signs_return_addresses ? regs_.pc_mask : kThisArch.code_address_mask;
    const uintptr_t top = stack_.own().low + stack_.own().size;
    const uint32_t mask = cache.mask();
    Frame frame = result;
    uintptr_t base = frame.base(rule);
    for (uintptr_t cfa = base + rule.offset();; *next++ = frame.pc) {
      UWT_OPAQUE(base);  // so that the load adds for itself, and does not wait for `cfa`
      frame.pc = Stack::read_own(base + rule.offset() - rule.ra_depth() * kWord) & pc_mask;
      frame.fp =
          choose(rule.fp_depth() != 0, Stack::read_own(cfa - rule.fp_depth() * kWord), frame.fp);
      frame.sp = cfa;
      rule = cache.first_for(frame.pc, mask);
      if (UWT_RARELY(next == limit)) break;
      if (UWT_RARELY(!module_.contains(frame.pc - 1))) {
        modules_.find(frame.pc - 1, module_);
        if (!module_.is_cached()) break;
      }
      const uint32_t key = module_.key_of(frame.pc - 1);
      if (UWT_RARELY(rule.key() != key)) rule = cache.find(frame.pc, key);
      base = frame.base(rule);
      cfa = base + rule.offset();
      if (UWT_RARELY(cfa <= frame.sp)) break;
      if (UWT_RARELY(!rule.is_shortcut()) || UWT_RARELY(cfa >= top)) break;
    }
    result = frame;
    return next;
  }

  [[gnu::noinline]] uwt_status leave_and_remember(uint32_t key) {
    Lowered rule;
    find_rule(module_, regs_.pc, regs_.after_call, kThisArch.frame_pointers(), rule);
    // A failure to read may not last, and nor may what was read while the module was going.
    const bool failed = rule.opcode.command == UWT_UNSUPPORTED && !module_.build->image.fixed_bias;
    if (!failed && module_.is_loaded()) cache.add(regs_.pc, key, rule);
    return leave_by(rule);
  }

  [[gnu::noinline]] uwt_status leave_by_new_rule(RegisterSet tracked) {
    Lowered rule;
    find_rule(module_, regs_.pc, regs_.after_call, tracked, rule);
    if (module_.build == nullptr && rule.opcode.command == UWT_NONE) {
      // A call through a null pointer, or one to data, faults before its first instruction.
      if (regs_.after_call != 0 || (regs_.pc != fault_ && is_readable(regs_.pc)))
        return UWT_NO_MODULE;
      lower(kThisArch, tracked, kThisArch.entry_row(), rule);
    }
    return leave_by(rule);
  }

  [[gnu::noinline]] uwt_status leave_by(const Lowered& rule) {
    const uint64_t pc = regs_.pc;
    const uint64_t sp = regs_.values[UWT_SP];
    const uwt_arena arena{bytes_of(rule.moves).data(), sizeof rule.moves};
    const uint32_t moves = 0;
    uwt_pending pending;
    const uwt_status status =
        uwt_execute({&stack_, kThisArch.word_size}, &rule.opcode, &arena, &moves, &regs_, &pending);
    if (status != UWT_OK) return status;
    if (regs_.pc == pc && regs_.values[UWT_SP] == sp) return UWT_CORRUPT_STACK;
    return uwt_is_past_root(&regs_) ? UWT_ROOT : UWT_OK;
  }

  uwt_registers& regs_;
  uintptr_t fault_;
  Module module_{};
  Modules modules_;
  Stack stack_;
};

}  // namespace

Walked walk_quickly(uwt_registers& regs, uintptr_t fault, std::span<uint64_t> pcs) {
  return Walker(regs, fault).walk_quickly(pcs);
}

Walked walk_with_care(uwt_registers& regs, uintptr_t fault, std::span<uint64_t> pcs,
                      uintptr_t first_sp) {
  return Walker(regs, fault).walk_with_care(pcs, first_sp);
}

}  // namespace unspool::self

// NOLINTNEXTLINE(misc-use-anonymous-namespace): runtime/step.h declares it
UWT_INLINE bool uwt_read_word(void* memory, uint64_t address, unsigned /*word_size*/,
                              uint64_t* word) {
  const std::optional<uintptr_t> value = static_cast<unspool::self::Stack*>(memory)->read(address);
  if (value) *word = *value;
  return value.has_value();
}
