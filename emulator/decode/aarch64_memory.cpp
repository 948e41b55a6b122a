// AArch64's loads and stores.
//
// Those that move whole registers are exact, write-back included. The others write the registers
// that LLVM lists, and any of the bytes that they can reach: for SVE, at the longest vector length.
// In the patterns, n is the base register, t and u are transferred, m is an index and i an offset.
#include "emulator/decode/aarch64_memory.h"

namespace unspool {
namespace {

using Op = Effect::Op;

constexpr uint16_t kLongestVector = 256;  // in bytes
constexpr int64_t kVector = 8;            // in granules
constexpr uint16_t kTagGranule = 16;

// In the order of the two bits that choose it for a pair.
enum class Indexing : uint8_t { unscaled, after, offset, before };

bool writes_back(Indexing indexing) {
  return indexing == Indexing::after || indexing == Indexing::before;
}

// One register's part of a transfer.
struct Part {
  Register reg;
  uint16_t size;
  bool loads;
  bool is_signed = false;
  bool is_32_bit = false;  // of a signed load's result
};

class MemoryLifting {
 public:
  explicit MemoryLifting(const Aarch64Instruction& instruction)
      : word_(instruction),
        draft_(instruction.draft),
        base_(instruction.general_or_sp(5)),
        pointer_(instruction.pointer) {}

  bool lift() {
    if (word_.is("xxxx 1x0x xxxxxxxx xxxxxxxx xxxxxxxx")) {
      if (!lift_single() && !lift_pair() && !lift_structures() && !lift_tags()) lift_atomic();
      return true;
    }
    return lift_scalable();
  }

 private:
  void move(const Part& part, Register base, int64_t offset) {
    const uint16_t low = part.reg == kNoRegister ? part.size : std::min<uint16_t>(part.size, 8);
    if (part.loads) {
      draft_.load(part.reg, base, offset, low, part.is_signed);
      if (part.is_signed && part.is_32_bit) draft_.extend(part.reg, part.reg, 4, false);
    } else {
      draft_.store(part.reg, base, offset, low);
      if (part.size > low) draft_.store(kNoRegister, base, offset + low, part.size - low);
    }
  }

  void write_back(Indexing indexing, int64_t offset) {
    if (writes_back(indexing)) draft_.add(base_, base_, offset);
  }

  void move_one(const Part& part, Indexing indexing, int64_t offset) {
    move(part, base_, indexing == Indexing::after ? 0 : offset);
    write_back(indexing, offset);
    // Which of the two the base then gets is up to the processor.
    if (part.loads && part.reg == base_ && writes_back(indexing)) draft_.lose(base_);
  }

  void move_two(const Part& first, Register other, Indexing indexing, int64_t offset) {
    Part second = first;
    second.reg = other;
    const int64_t lowest = indexing == Indexing::after ? 0 : offset;
    const bool loads_base = first.loads && first.reg == base_;
    if (!loads_base) move(first, base_, lowest);
    move(second, base_, lowest + first.size);
    if (loads_base) move(first, base_, lowest);
    write_back(indexing, offset);
  }

  // From the fields `size`, V and `opc`, which most single transfers share.
  Part single_part() const {
    const unsigned size = word_.field(31, 30);
    const unsigned opc = word_.field(23, 22);
    if (word_.bit(26))
      return {word_.vector(0), static_cast<uint16_t>(opc >= 2 ? 16 : 1 << size), opc % 2 == 1};
    const bool is_prefetch = size == 3 && opc >= 2;
    return {is_prefetch ? kNoRegister : word_.general(0), static_cast<uint16_t>(1 << size),
            opc != 0, opc >= 2, opc == 3};
  }

  bool lift_single() {
    const auto size = static_cast<uint16_t>(1 << word_.field(31, 30));
    if (word_.is("xx 111x01 xx iiiiiiiiiiii nnnnn ttttt")) {
      const Part part = single_part();
      move(part, base_, word_.field(21, 10) * part.size);
    } else if (word_.is("xx 111x00 xx 0 iiiiiiiii xx nnnnn ttttt")) {
      move_one(single_part(), static_cast<Indexing>(word_.field(11, 10)),
               word_.signed_field(20, 12));
    } else if (word_.is("xx 111x00 xx 1 mmmmm xxx x 10 nnnnn ttttt")) {
      lift_indexed(single_part());
    } else if (word_.is("xx 011x00 iiiiiiiiiiiiiiiiiii ttttt")) {
      lift_literal();
    } else if (word_.is("xx 011001 xx 0 iiiiiiiii 00 nnnnn ttttt") ||  // stlur, ldapur
               word_.is("xx 011101 xx 0 iiiiiiiii 10 nnnnn ttttt")) {
      move(single_part(), base_, word_.signed_field(20, 12));
    } else if (word_.is("xx 001000 1x0 xxxxx x xxxxx nnnnn ttttt")) {  // stlr, ldar
      move({word_.general(0), size, word_.bit(22)}, base_, 0);
    } else if (word_.is("1x 011001 10 0 000000000 10 nnnnn ttttt")) {  // stlr, as a push
      move_one({word_.general(0), size, false}, Indexing::before, -size);
    } else if (word_.is("1x 011001 11 0 000000000 10 nnnnn ttttt")) {  // ldapr, as a pop
      move_one({word_.general(0), size, true}, Indexing::after, size);
    } else {
      return false;
    }
    return true;
  }

  void lift_indexed(const Part& part) {
    Register index = word_.general(16);
    const bool is_32_bit = !word_.bit(13);
    if (is_32_bit && index != kNoRegister)
      draft_.extend(pointer_, std::exchange(index, pointer_), 4, word_.bit(15));
    draft_.add_scaled(pointer_, base_, index, word_.bit(12) ? std::countr_zero(part.size) : 0);
    move(part, pointer_, 0);
  }

  void lift_literal() {
    const unsigned opc = word_.field(31, 30);
    if (opc == 3) return;  // a prefetch
    draft_.address(pointer_, word_.signed_field(23, 5) * 4);
    if (word_.bit(26)) {
      move({word_.vector(0), static_cast<uint16_t>(4 << opc), true}, pointer_, 0);
    } else {
      move({word_.general(0), static_cast<uint16_t>(opc == 1 ? 8 : 4), true, opc == 2}, pointer_,
           0);
    }
  }

  bool lift_pair() {
    const unsigned opc = word_.field(31, 30);
    const bool loads = word_.bit(22);
    if (word_.is("1x 011001 0x 0 uuuuu 000x 10 nnnnn ttttt")) {  // stilp, ldiapp
      const auto size = static_cast<uint16_t>(1 << opc);
      const Part first{word_.general(0), size, loads};
      if (word_.bit(12)) {
        move_two(first, word_.general(16), Indexing::offset, 0);
      } else {
        move_two(first, word_.general(16), loads ? Indexing::after : Indexing::before,
                 loads ? 2 * size : -2 * size);
      }
      return true;
    }
    if (!word_.is("xx 101x0 xx x iiiiiii uuuuu nnnnn ttttt")) return false;
    const auto indexing = static_cast<Indexing>(word_.field(24, 23));
    const int64_t steps = word_.signed_field(21, 15);
    if (word_.bit(26)) {
      const auto size = static_cast<uint16_t>(4 << std::min(opc, 2U));
      move_two({word_.vector(0), size, loads}, word_.vector(10), indexing, steps * size);
    } else if (opc == 1 && !loads) {  // stgp
      move_two({word_.general(0), 8, false}, word_.general(10), indexing, steps * kTagGranule);
    } else {
      const uint16_t size = opc >= 2 ? 8 : 4;
      move_two({word_.general(0), size, loads, opc == 1}, word_.general(10), indexing,
               steps * size);
    }
    return true;
  }

  // ld1 to ld4 and their stores: of whole registers, or of one lane of each.
  bool lift_structures() {
    if (!word_.is("0x 00110x xxx mmmmm xxxx xx nnnnn ttttt")) return false;
    const bool loads = word_.bit(22);
    const bool is_quad = word_.bit(30);
    unsigned count = 0;
    uint16_t size = 0;
    bool is_whole = false;   // each register's low 64 bits are one piece of memory
    bool keeps_low = false;  // the lane is in the high half
    if (!word_.bit(24)) {
      constexpr std::array<uint8_t, 16> kCounts{4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
      count = kCounts[word_.field(15, 12)];
      size = is_quad ? 16 : 8;
      is_whole = word_.bit(13);
    } else {
      count = (word_.field(13, 13) << 1 | word_.field(21, 21)) + 1;
      const unsigned scale = word_.field(15, 14);
      const bool replicates = scale == 3;
      size = 1 << (replicates ? word_.field(11, 10) : scale);
      if (scale == 2 && word_.bit(10)) size = 8;
      keeps_low = is_quad && !replicates;
      is_whole = size == 8 && !keeps_low;
    }
    for (unsigned i = 0; i < count; ++i) {
      move({is_whole ? word_.vector(0, i) : kNoRegister, size, loads}, base_, i * size);
      if (loads && !is_whole && !keeps_low) draft_.overwrite(word_.vector(0, i));
    }
    lose_what_may_be_restored();
    if (!word_.bit(23)) return true;
    const Register step = word_.general(16);
    draft_.add_scaled(base_, base_, step, 0, step == kNoRegister ? count * size : 0);
    return true;
  }

  // A load from the frame may be a restore, in a form that is not followed.
  void lose_what_may_be_restored() {
    if (base_ == kSp || base_ == kFp) draft_.lose_instead(draft_.overwrites - word_.arch.general());
  }

  // stg and st2g, and the forms that also clear the memory.
  bool lift_tags() {
    if (!word_.is("11 011001 xx 1 iiiiiiiii xx nnnnn ttttt") || word_.field(11, 10) == 0)
      return false;
    const auto indexing = static_cast<Indexing>(word_.field(11, 10));
    const int64_t offset = word_.signed_field(20, 12) * kTagGranule;
    if (word_.bit(22)) {
      const uint16_t size = word_.bit(23) ? 2 * kTagGranule : kTagGranule;
      draft_.store(kNoRegister, base_, indexing == Indexing::after ? 0 : offset, size);
    }
    write_back(indexing, offset);
    return true;
  }

  // All the rest: atomics, exclusives, memory copies, and loads that authenticate.
  void lift_atomic() {
    if (word_.is("xx 011x01 xx 0 xxxxx xxxx 01 nnnnn ddddd")) {
      // The first of a copy's three instructions has the destination and the length.
      const bool sets = word_.field(23, 22) == 3;
      if ((sets ? word_.field(15, 14) : word_.field(23, 22)) == 0) {
        draft_.maybe_store_each(word_.general(0), 1, word_.general(5));
      } else {
        draft_.store_somewhere(pointer_);
      }
      draft_.sets_flags = true;
    } else if (const uint16_t size = size_of_atomic_store(); size != 0) {
      draft_.maybe_store(base_, 0, size);
    }
    if (word_.decoded != nullptr) {
      word_.llvm.clobber(*word_.decoded, draft_);
    } else if (word_.bit(26)) {
      draft_.overwrite(word_.vector(0));
    } else {
      // A result is in the first field, or in the status field and perhaps the register after it.
      for (const Register reg : {word_.general(0), word_.general(16)}) draft_.lose(reg);
      if (word_.is("01 001001 1x0 xxxxx x xxxxx xxxxx xxxxx") && word_.field(20, 16) < 30)
        draft_.lose(word_.arch.by_dwarf[word_.field(20, 16) + 1]);
    }
  }

  // Zero if it only loads.
  uint16_t size_of_atomic_store() const {
    const unsigned size = word_.field(31, 30);
    const std::string_view name = word_.decoded != nullptr ? word_.decoded->name : "";
    for (const char* load : {"LDX", "LDAX", "LDAPR", "LDRA", "LDG", "LD64B", "STGM"}) {
      if (name.starts_with(load)) return 0;
    }
    if (name.starts_with("ST64B")) return 64;
    if (name.starts_with("STZGM")) return Effect::kUnbounded;
    if (word_.is("0x 001000 0x1 xxxxx x xxxxx nnnnn ttttt") ||  // casp
        word_.is("0x 001001 1x0 xxxxx x xxxxx nnnnn ttttt"))
      return 8 << size;
    if (word_.is("1x 001000 0x1 xxxxx x xxxxx nnnnn ttttt")) return 2 << size;  // stxp
    if (word_.is("0x 011001 xx1 xxxxx xxxx xx nnnnn ttttt")) return 16;         // swpp and its kin
    return name.starts_with("RCW") ? 8 : 1 << size;
  }

  // pointer = base + granules * VG
  void point_at(int64_t granules) {
    draft_.emit({Op::add_vectors, pointer_, base_, kNoRegister, 0, granules});
  }

  // The first 8 bytes of an SVE register are the d register.
  void move_scalable(Register reg, bool loads, int64_t vectors) {
    point_at(vectors * kVector);
    if (!loads) draft_.maybe_store(pointer_, 0, kLongestVector);
    move({reg, 8, loads}, pointer_, 0);
  }

  void store_vectors(int64_t granules, unsigned count, uint16_t longest = kLongestVector) {
    for (unsigned i = 0; i < count; ++i) {
      point_at(granules + i * kVector);
      draft_.maybe_store(pointer_, 0, longest);
    }
  }

  void store_vectors_at_index(unsigned shift, unsigned count) {
    draft_.add_scaled(pointer_, base_, word_.general(16), shift);
    draft_.maybe_store(pointer_, 0, count * kLongestVector);
  }

  bool lift_scalable() {
    const int64_t whole_steps = word_.signed_field(21, 16) * 8 + word_.field(12, 10);
    if (word_.is("1000010110 iiiiii 010 iii nnnnn ttttt") ||  // ldr and str
        word_.is("1110010110 iiiiii 010 iii nnnnn ttttt")) {
      move_scalable(word_.vector(0), !word_.bit(30), whole_steps);
    } else if (word_.is("1110010110 iiiiii 000 iii nnnnn 0tttt")) {  // str of a predicate
      store_vectors(whole_steps, 1, kLongestVector / 8);
    } else if (word_.is("1110010 xxxx xxxxx xxx ggg nnnnn ttttt")) {
      lift_predicated_store();
    } else if (word_.is("1010000 x0xx xxxxx xxx ggg nnnnn ttttt")) {
      lift_several_vectors();
    } else if (word_.is("1110000 1001 xxxxx xxx xxx nnnnn xxxxx")) {  // str of ZA's rows, or of ZT0
      draft_.maybe_store(base_, 0, 16 * kLongestVector);
    } else if (word_.is("1110000 xxx1 mmmmm xxx ggg nnnnn xxxxx")) {  // a slice of a tile
      store_vectors_at_index(word_.bit(24) ? 4 : word_.field(23, 22), 1);
    } else if (word_.is("1xx0010 xxxx xxxxx xxx xxx nnnnn ttttt") && word_.decoded != nullptr) {
      word_.llvm.clobber(*word_.decoded, draft_);
      lose_what_may_be_restored();
    } else {
      return false;
    }
    return true;
  }

  void lift_predicated_store() {
    const unsigned stored = word_.field(24, 23);  // the logarithms of an element's sizes
    const unsigned held = word_.field(22, 21);
    const int64_t steps = word_.signed_field(19, 16);
    if (word_.is("1110010 xx xx 0iiii 111 ggg nnnnn ttttt")) {  // st1
      constexpr unsigned kQuadword = 4;
      const unsigned narrowing = (held < stored ? kQuadword : held) - stored;
      store_vectors(steps * (kVector >> narrowing), 1, kLongestVector >> narrowing);
    } else if (word_.is("1110010 xx cc 1iiii 111 ggg nnnnn ttttt")) {  // stnt1, st2 to st4
      store_vectors(steps * (held + 1) * kVector, held + 1);
    } else if (word_.is("1110010 0cc0 0iiii 000 ggg nnnnn ttttt")) {  // st2q to st4q
      const unsigned count = word_.field(23, 22) + 1;
      store_vectors(steps * count * kVector, count);
    } else if (word_.is("1110010 0cc1 mmmmm 000 ggg nnnnn ttttt")) {
      store_vectors_at_index(4, word_.field(23, 22) + 1);
    } else if (word_.is("1110010 xx xx mmmmm 01x ggg nnnnn ttttt")) {
      store_vectors_at_index(stored, word_.bit(13) ? held + 1 : 1);
    } else {
      draft_.store_somewhere(pointer_);  // a scatter
    }
  }

  void lift_several_vectors() {
    const bool loads = !word_.bit(21);
    const bool has_index = !word_.bit(22);
    const unsigned count = word_.bit(15) ? 4 : 2;
    const int64_t first = word_.signed_field(19, 16) * count;
    // Compilers save z8 to z23 this way, under a predicate that they have just made all true.
    if (word_.is("1010000 001x 0iiii x00 ggg 11111 tttt0")) {
      for (unsigned i = 0; i < count; ++i) move_scalable(word_.vector(0, i), loads, first + i);
    } else if (loads && word_.decoded != nullptr) {
      word_.llvm.clobber(*word_.decoded, draft_);
      lose_what_may_be_restored();
    } else if (has_index) {
      store_vectors_at_index(word_.field(14, 13), count);
    } else {
      store_vectors(first * kVector, count);
    }
  }

  const Aarch64Instruction& word_;
  Draft& draft_;
  Register base_;
  Register pointer_;
};

}  // namespace

bool lift_aarch64_memory(const Aarch64Instruction& instruction) {
  return MemoryLifting(instruction).lift();
}

}  // namespace unspool
