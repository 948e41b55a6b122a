#include "emulator/decode/decoder.h"

#include <elf.h>

namespace unspool {
namespace {

constexpr size_t kInitialSlots = 1 << 12;
constexpr size_t kMaxCachedInstructions = 250'000;
constexpr size_t kInstructionsInCpuCache = 10'000;
constexpr size_t kMaxPrefetchedBytes = 16 << 10;
constexpr size_t kMeasuredBytes = 32;  // what a lifter may read to measure an instruction

std::unique_ptr<Lifter> make_lifter(const Arch& arch, Extensions extensions) {
  switch (arch.elf_machine) {
    case EM_X86_64:
    case EM_386: return make_x86_lifter(arch);
    case EM_AARCH64: return make_aarch64_lifter(arch);
    case EM_ARM: return make_arm_lifter(arch, extensions);
    case EM_RISCV: return make_riscv_lifter(arch, extensions);
    default: fail("there is no decoder for {}", arch.name);
  }
}

}  // namespace

Decoder::Decoder(const Arch& arch, Extensions extensions)
    : arch_(arch), lifter_(make_lifter(arch, extensions)), slots_(kInitialSlots) {
  undecodable_.size = arch.instruction_alignment;
  undecodable_.flow = Flow::undecodable;
}

Located Decoder::decode(Bytes code, CodeAddress at) {
  std::array<uint8_t, kMeasuredBytes>
      padded;  // NOLINT(*-member-init): filled only near the end of the code
  const uint8_t* bytes = code.data();
  if (code.size() < padded.size()) [[unlikely]] {
    std::ranges::fill(std::ranges::copy(code, padded.begin()).out, padded.end(), 0);
    bytes = padded.data();
  }
  const bool thumb = at.mode == Mode::alternate;
  Encoding encoding = lifter_->measure(bytes, thumb);
  const Instruction* instruction = find(bytes, encoding, thumb);
  // The size comes from the measure, so that the next instruction need not wait for this lookup.
  uint8_t size = encoding.size;
  asm("" : "+r"(size));
  const unsigned alignment = arch_.has_thumb && !thumb ? 4 : arch_.instruction_alignment;
  const bool is_misaligned = (at.address & (alignment - 1)) != 0;
  if (instruction->size != encoding.size || instruction == &undecodable_ || size > code.size() ||
      is_misaligned) [[unlikely]] {
    encoding = {Encoding::kMaxSize};
    instruction = find(bytes, encoding, thumb);
    if (instruction->size > code.size() || is_misaligned) instruction = &undecodable_;
    size = instruction->size;
  }
  return {at.address,
          instruction,
          encoding.displacement,
          instruction->condition,
          at.mode,
          instruction->sets_flags,
          size};
}

[[gnu::always_inline]] inline Decoder::Key::Key(const uint8_t* code, const Encoding& encoding,
                                                bool thumb) {
  __uint128_t bits = 0;
  std::memcpy(&bits, code, sizeof bits);
  bits &= (__uint128_t{1} << encoding.size * 8) - 1;
  bits &= ~(__uint128_t{encoding.cleared_bits} << encoding.cleared_at * 8);
  const uint64_t tag = encoding.size * 2U + (thumb ? 1 : 0);
  low = static_cast<uint64_t>(bits);
  high = static_cast<uint64_t>(bits >> 64) | tag << 56;
}

[[gnu::always_inline]] inline size_t Decoder::Key::hash() const {
  const __uint128_t product =
      static_cast<__uint128_t>(low ^ 0x9e3779b97f4a7c15) * (high ^ 0xbf58476d1ce4e5b9);
  return product ^ product >> 64;
}

[[gnu::always_inline]] inline Decoder::Slot& Decoder::slot_for(const Key& key) {
  for (size_t index = key.hash();; ++index) {
    Slot& slot = slots_[index & (slots_.size() - 1)];
    if (slot.key == key || slot.instruction == nullptr) return slot;
  }
}

[[gnu::always_inline]] inline const Instruction* Decoder::find(const uint8_t* code,
                                                               const Encoding& encoding,
                                                               bool thumb) {
  const Key key(code, encoding, thumb);
  const Instruction* known = slot_for(key).instruction;
  return known != nullptr ? known : insert(key, encoding.size, thumb);
}

void Decoder::prefetch(Bytes code, size_t size, Mode mode) {
  const bool thumb = mode == Mode::alternate;
  if (used_ < kInstructionsInCpuCache || code.size() < kMeasuredBytes) return;
  size = std::min({size, code.size() - kMeasuredBytes, kMaxPrefetchedBytes});
  // An instruction's address is in its slot, so it is fetched once that has had time to arrive.
  std::array<const Slot*, 32> pending{};
  const auto fetch_instruction = [](const Slot* slot) {
    if (slot == nullptr || slot->instruction == nullptr) return;
    __builtin_prefetch(slot->instruction);
    __builtin_prefetch(reinterpret_cast<const char*>(slot->instruction) + 64);  // its effects
  };
  for (size_t at = 0, count = 0; at < size; ++count) {
    const Encoding encoding = lifter_->measure(&code[at], thumb);
    const Slot* slot = &slots_[Key(&code[at], encoding, thumb).hash() & (slots_.size() - 1)];
    __builtin_prefetch(slot);
    __builtin_prefetch(slot + 1);
    fetch_instruction(std::exchange(pending[count % pending.size()], slot));
    at += std::max<size_t>(encoding.size, 1);
  }
  std::ranges::for_each(pending, fetch_instruction);
}

const Instruction* Decoder::insert(const Key& key, uint8_t size, bool thumb) {
  const Instruction* instruction = &undecodable_;
  if (Draft draft; lifter_->lift(bytes_of(std::span(&key, 1)).first(size), thumb, draft)) {
    auto* stored = new (storage_) Instruction(draft);
    auto* effects = storage_.Allocate<Effect>(draft.list.size());
    stored->effects = {effects,
                       std::uninitialized_copy_n(draft.list.begin(), draft.list.size(), effects)};
    instruction = stored;
  }
  if (++used_ * 2 > slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (slot.instruction != nullptr) slot_for(slot.key) = slot;
    }
  }
  slot_for(key) = {key, instruction};
  return instruction;
}

void Decoder::trim() {
  if (used_ < kMaxCachedInstructions) return;
  std::ranges::fill(slots_, Slot{});
  storage_.Reset();
  used_ = 0;
}

// Nearly every ARM instruction has the condition "always" in its top bits, and few words of Thumb
// do.
bool is_in_other_mode(const Program& program, CodeAddress start) {
  constexpr unsigned kWordsToTry = 8;
  constexpr unsigned kLeastAlways = 6;
  if (start.mode != Mode::alternate) return false;
  ByteReader words(program.code_at(start.address & ~Address{3}));
  unsigned always = 0;
  for (unsigned count = 0; count < kWordsToTry && words.remaining() >= 4; ++count) {
    if (static_cast<Condition>(words.u32() >> 28) == Condition::always) ++always;
  }
  return always >= kLeastAlways;
}

Cursor::Cursor(Decoder& decoder, const Program& program, CodeAddress start)
    : decoder_(decoder), code_(program.code_at(start.address)), at_(start) {}

void Cursor::apply_it_block(Located& located) {
  located.condition = std::min(static_cast<Condition>(it_block_ >> 4), Condition::always);
  // The short arithmetic instructions set the flags only outside a block.
  if (located->size == 2 && !located->overwrites.empty()) located.sets_flags = false;
  for (const Effect& effect : located->effects) {
    if (located->size == 2 && effect.to != kNoRegister) located.sets_flags = false;
  }
  it_block_ = (it_block_ & 7) == 0 ? 0 : (it_block_ & 0xe0) | (it_block_ << 1 & 0x1f);
}

}  // namespace unspool
