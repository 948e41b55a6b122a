#include "emulator/decode/decoder.h"

#include <elf.h>

namespace unspool {
namespace {

constexpr size_t kInitialSlots = 1 << 12;
constexpr size_t kMaxCachedInstructions = 250'000;

std::unique_ptr<Lifter> make_lifter(const Arch& arch) {
  switch (arch.elf_machine) {
    case EM_X86_64:
    case EM_386: return make_x86_lifter(arch);
    case EM_AARCH64: return make_aarch64_lifter(arch);
    case EM_ARM: return make_arm_lifter(arch);
    case EM_RISCV: return make_riscv_lifter(arch);
    default: fail("there is no decoder for {}", arch.name);
  }
}

}  // namespace

Decoder::Decoder(const Arch& arch)
    : arch_(arch), lifter_(make_lifter(arch)), slots_(kInitialSlots) {
  undecodable_.size = arch.instruction_alignment;
  undecodable_.flow = Flow::undecodable;
}

Located Decoder::decode(Bytes code, CodeAddress at) {
  std::array<uint8_t, 32> padded;  // NOLINT(*-member-init): filled only near the end of the code
  const uint8_t* bytes = code.data();
  if (code.size() < padded.size()) [[unlikely]] {
    std::ranges::fill(std::ranges::copy(code, padded.begin()).out, padded.end(), 0);
    bytes = padded.data();
  }
  Encoding encoding = lifter_->measure(bytes, at.thumb);
  const Instruction* instruction = find(bytes, encoding, at.thumb);
  // The size comes from the measure, so that the next instruction need not wait for this lookup.
  uint8_t size = encoding.size;
  asm("" : "+r"(size));
  const unsigned alignment = arch_.has_thumb && !at.thumb ? 4 : arch_.instruction_alignment;
  const bool is_misaligned = (at.address & (alignment - 1)) != 0;
  if (instruction->size != encoding.size || instruction == &undecodable_ || size > code.size() ||
      is_misaligned) [[unlikely]] {
    encoding = {Encoding::kMaxSize};
    instruction = find(bytes, encoding, at.thumb);
    if (instruction->size > code.size() || is_misaligned) instruction = &undecodable_;
    size = instruction->size;
  }
  return {at.address,
          instruction,
          encoding.displacement,
          instruction->condition,
          at.thumb,
          instruction->sets_flags,
          size};
}

[[gnu::always_inline]] inline Decoder::Slot& Decoder::slot_for(const Key& key) {
  const __uint128_t product =
      static_cast<__uint128_t>(key.low ^ 0x9e3779b97f4a7c15) * (key.high ^ 0xbf58476d1ce4e5b9);
  for (size_t index = product ^ product >> 64;; ++index) {
    Slot& slot = slots_[index & (slots_.size() - 1)];
    if (slot.key == key || slot.instruction == nullptr) return slot;
  }
}

[[gnu::always_inline]] inline const Instruction* Decoder::find(const uint8_t* code,
                                                               const Encoding& encoding,
                                                               bool thumb) {
  __uint128_t bits = 0;
  std::memcpy(&bits, code, sizeof bits);
  bits &= (__uint128_t{1} << encoding.size * 8) - 1;
  bits &= ~(__uint128_t{encoding.cleared_bits} << encoding.cleared_at * 8);
  const uint64_t tag = encoding.size * 2U + (thumb ? 1 : 0);
  const Key key{static_cast<uint64_t>(bits), static_cast<uint64_t>(bits >> 64) | tag << 56};
  const Instruction* known = slot_for(key).instruction;
  return known != nullptr ? known : insert(key, encoding.size, thumb);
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

Bytes code_at(const ElfFile& elf, Address address) {
  const Segment* code = find_containing(elf.code(), address);
  return code == nullptr ? Bytes() : code->bytes.subspan(address - code->range.begin);
}

Cursor::Cursor(Decoder& decoder, const ElfFile& elf, CodeAddress start)
    : decoder_(decoder), code_(code_at(elf, start.address)), at_(start) {}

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
