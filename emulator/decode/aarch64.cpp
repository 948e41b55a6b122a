// AArch64.
//
// LLVM says whether a word is an instruction, and which registers it writes. The few classes that
// are modelled have such regular encodings that their fields are read straight from the word, which
// also serves for instructions that are newer than LLVM. In the patterns, d is the result, n and m
// are sources, and i is a constant. Loads and stores are in aarch64_memory.cpp.
#include "emulator/decode/aarch64_memory.h"

namespace unspool {
namespace {

using Op = Effect::Op;

// Of Armv9.6: SVE's operations on one vector that clear the inactive elements.
bool is_zeroing_unary(Word word) {
  return word.is("00000100 xx 00xxxx 101 ggg nnnnn ddddd") ||
         word.is("00000101 xx 1001xx 101 ggg nnnnn ddddd") ||
         word.is("01100100 xx 011xxx 1xx ggg nnnnn ddddd");
}

// Armv9.6, which LLVM 19 does not know. In these the fields are checked less than LLVM would.
bool is_newer_than_llvm(Word word) {
  const bool compares_and_branches = word.is("x111010 x ccc xxxxxx x iiiiiiiii ttttt") &&
                                     !word.is("xxxxxxx x 10x xxxxxx x xxxxxxxxx xxxxx");
  return compares_and_branches || is_zeroing_unary(word) ||
         word.is("11 101x0 xx x iiiiiii uuuuu nnnnn ttttt") ||  // ldtp, sttp
         word.is("xx 001001 xx0 sssss x 11111 nnnnn ttttt") ||  // cast, ldtxr, sttxr
         word.is("0x 011001 xx1 sssss x0xx 01 nnnnn ttttt") ||  // swpt, ldtadd
         word.is("xx 111100 xx1 sssss xxxx 00 nnnnn ttttt");    // ldfadd, stfadd
}

// The constant of a logical instruction: a run of ones, rotated within an element and repeated.
uint64_t bit_mask_of(Word word) {
  const unsigned size = std::bit_floor(word.field(22, 22) << 6 | (~word.field(15, 10) & 0x3f));
  const uint64_t ones = low_bits(~uint64_t{0}, word.field(15, 10) % size + 1);
  uint64_t repeated = 0;
  for (unsigned at = 0; at < 64; at += size) repeated |= ones << at;
  return std::rotr(repeated, static_cast<int>(word.field(21, 16)));
}

// Each lift_ method returns false, with nothing emitted, for an instruction that is not of its
// kind.
class Lifting {
 public:
  explicit Lifting(const Aarch64Instruction& instruction)
      : word_(instruction),
        draft_(instruction.draft),
        link_(instruction.arch.link_register.value_or(kNoRegister)),
        size_(instruction.bit(31) ? 8 : 4) {}

  bool lift() {
    return lift_aarch64_memory(word_) || lift_with_constant() || lift_with_registers() ||
           lift_flow() || lift_signing() || lift_system() || lift_vector_length() ||
           lift_vector_move();
  }

 private:
  Register x(unsigned number) const { return word_.arch.by_dwarf[number]; }

  bool lift_flow() {
    if (word_.is("x00101 iiiiiiiiiiiiiiiiiiiiiiiiii")) {  // b, bl
      draft_.branch(word_.bit(31) ? Flow::call : Flow::jump, word_.signed_field(25, 0) * 4);
    } else if (word_.is("01010100 iiiiiiiiiiiiiiiiiii x cccc")) {  // b.cond
      draft_.branch(Flow::jump, word_.signed_field(23, 5) * 4,
                    std::min(static_cast<Condition>(word_.field(3, 0)), Condition::always));
    } else if (word_.is("x011010x iiiiiiiiiiiiiiiiiii ttttt")) {  // cbz
      draft_.branch(Flow::jump, word_.signed_field(23, 5) * 4, Condition::unknown);
    } else if (word_.is("x011011x xxxxx iiiiiiiiiiiiii ttttt")) {  // tbz
      draft_.branch(Flow::jump, word_.signed_field(18, 5) * 4, Condition::unknown);
    } else if (word_.is("x111010x xxx xxxxxxx iiiiiiiii ttttt")) {  // cbgt and its kin
      draft_.branch(Flow::jump, word_.signed_field(13, 5) * 4, Condition::unknown);
    } else if (word_.is("11010110 010 11111 0000 1k 11111 xxxxx")) {  // retaa, retaasppcr
      sign(Op::strip_pointer, link_, word_.bit(10), kSp, word_.general(0) != kNoRegister);
      draft_.branch_to(Flow::ret, link_);
    } else if (word_.is("01010101 00k iiiiiiiiiiiiiiii 11111")) {  // retaasppc
      sign(Op::strip_pointer, link_, word_.bit(21), kSp, true);
      draft_.branch_to(Flow::ret, link_);
    } else if (word_.is("1101011x 0xx 11111 0000 xx nnnnn xxxxx")) {  // br, blr, ret
      constexpr std::array kFlows{Flow::jump, Flow::call, Flow::ret, Flow::trap};
      const Register target = word_.general(5);
      draft_.branch_to(target == kNoRegister ? Flow::trap : kFlows[word_.field(22, 21)], target);
    } else if (word_.is("11010100 000 iiiiiiiiiiiiiiii 000 xx")) {  // svc, hvc, smc
      // Linux returns one register, and firmware up to eighteen.
      const unsigned results = word_.field(1, 0) == 1 ? 1 : 18;
      for (unsigned i = 0; i < results; ++i) draft_.overwrite(x(i));
    } else if (word_.is("11010100 xxx iiiiiiiiiiiiiiii xxx xx") ||    // brk, hlt
               word_.is("11010110 10x 11111 0000 xx xxxxx xxxxx") ||  // eret
               word_.is("0000000000000000 iiiiiiiiiiiiiiii")) {       // udf
      draft_.flow = Flow::trap;
    } else {
      return false;
    }
    if (draft_.flow == Flow::call) draft_.link = link_;
    return true;
  }

  void sign(Op op, Register pointer, Effect::Key key, Register modifier, bool with_pc) {
    draft_.emit({op, pointer, modifier, kNoRegister, key, with_pc ? 1 : 0});
  }
  void sign(Op op, Register pointer, bool key_b, Register modifier, bool with_pc = false) {
    sign(op, pointer, key_b ? Effect::kKeyB : Effect::kKeyA, modifier, with_pc);
  }

  // In these, a is set to authenticate rather than sign, and k for key B.
  bool lift_signing() {
    const auto op_by = [&](unsigned bit) {
      return word_.bit(bit) ? Op::strip_pointer : Op::sign_pointer;
    };
    if (word_.is("11010101 00000011 0010 0011 akx 11111")) {  // paciaz, paciasp
      sign(op_by(7), link_, word_.bit(6), word_.bit(5) ? kSp : kNoRegister);
    } else if (word_.is("11010101 00000011 0010 0001 ak0 11111")) {  // pacia1716
      sign(op_by(7), x(17), word_.bit(6), x(16));
    } else if (word_.is("11010101 00000011 0010 0000 111 11111")) {  // xpaclri
      sign(Op::strip_pointer, link_, Effect::kAnyKey, kNoRegister, false);
    } else if (word_.is("11011010 11000001 01000x 11111 ddddd")) {  // xpaci
      sign(Op::strip_pointer, word_.general(0), Effect::kAnyKey, kNoRegister, false);
    } else if (word_.is("11011010 11000001 00za0k nnnnn ddddd")) {  // pacia, paciza
      sign(op_by(12), word_.general(0), word_.bit(10),
           word_.bit(13) ? kNoRegister : word_.general_or_sp(5));
    } else if (word_.is("11011010 11000001 00za1x nnnnn ddddd")) {  // pacda
      sign(op_by(12), word_.general(0), Effect::kDataKey,
           word_.bit(13) ? kNoRegister : word_.general_or_sp(5), false);
    } else if (word_.is("11011010 11000001 10xa0k xxxxx 11110")) {  // paciasppc, autiasppcr
      sign(op_by(12), link_, word_.bit(10), kSp, true);
    } else if (word_.is("11011010 11000001 10xa1k 11111 11110")) {  // pacia171615
      sign(op_by(12), x(17), word_.bit(10), x(16), true);
    } else if (word_.is("11110011 10k iiiiiiiiiiiiiiii 11111")) {  // autiasppc
      sign(Op::strip_pointer, link_, word_.bit(21), kSp, true);
    } else {
      return false;
    }
    return true;
  }

  bool lift_system() {
    if (word_.is("11010101 00000011 0010 0000 000 11111")) {
      draft_.is_nop = true;
    } else if (word_.is("11010101 00000011 0010 0101 000 11111")) {  // chkfeat
      draft_.overwrite(x(16));
    } else if (word_.is("11010101 00000011 001x xxxx xxx 11111")) {
      // Other hints and the barriers write nothing.
    } else if (word_.is("11010101 00000011 0100 0x1x 011 11111") ||  // smstart, smstop
               word_.is("11010101 00011011 0100 0010 010 ttttt")) {  // msr svcr
      // If this changes the streaming mode, it clears the vector registers.
      for (const Register reg : word_.arch.all() - word_.arch.general()) draft_.lose(reg);
    } else if (word_.is("11010101 00000000 0100 xxxx 101 11111") ||  // msr spsel
               word_.is("11010101 00011000 0100 0010 000 ttttt")) {
      draft_.lose(kSp);
    } else if (word_.is("11010101 00001011 0111 0100 001 ttttt") ||  // dc zva, dc gzva
               word_.is("11010101 00001011 0111 0100 100 ttttt")) {
      constexpr int kLargestBlock = 2048;
      draft_.maybe_store(word_.general(0), -kLargestBlock, 2 * kLargestBlock);
    } else if (word_.is("11010101 0000xxxx 0100 xxxx xxx 11111") ||  // cfinv, msr nzcv
               word_.is("11010101 0001xxxx 0100 xxxx xxx ttttt")) {
      draft_.sets_flags = true;
    } else {
      return false;
    }
    return true;
  }

  bool finish(Register to, bool sets_flags = false) {
    if (size_ == 4) draft_.extend(to, to, 4, false);
    draft_.sets_flags = sets_flags;
    return true;
  }

  bool lift_with_constant() {
    if (word_.is("x ii 10000 iiiiiiiiiiiiiiiiiii ddddd")) {  // adr, adrp
      const uint16_t page_bits = word_.bit(31) ? 12 : 0;
      const int64_t steps = word_.signed_field(23, 5) * 4 + word_.field(30, 29);
      if (page_bits == 0) {
        draft_.address(word_.general(0), steps);
      } else {
        draft_.partial_address(word_.general(0), steps * (1 << page_bits), page_bits);
      }
      return true;
    }
    if (word_.is("xxx 100010 x iiiiiiiiiiii nnnnn ddddd")) {  // add, sub, cmp
      const bool subtracts = word_.bit(30);
      const bool sets_flags = word_.bit(29);
      const Register to = sets_flags ? word_.general(0) : word_.general_or_sp(0);
      const int64_t constant = int64_t{word_.field(21, 10)} << (word_.bit(22) ? 12 : 0);
      if (to == kNoRegister && subtracts)
        draft_.compare(word_.general_or_sp(5), kNoRegister, size_, constant);
      draft_.add(to, word_.general_or_sp(5), subtracts ? -constant : constant);
      return finish(to, sets_flags);
    }
    if (word_.is("x00 100100 iiiiiiiiiiiii nnnnn ddddd") ||  // and, ands
        word_.is("x11 100100 iiiiiiiiiiiii nnnnn ddddd")) {
      const bool sets_flags = word_.bit(29);
      const Register to = sets_flags ? word_.general(0) : word_.general_or_sp(0);
      draft_.mask(to, word_.general(5), low_bits(bit_mask_of(word_), size_ * 8));
      return finish(to, sets_flags);
    }
    if (word_.is("x01 100100 iiiiiiiiiiiii 11111 ddddd")) {  // mov, as an orr
      draft_.set(word_.general_or_sp(0), low_bits(bit_mask_of(word_), size_ * 8));
      return true;
    }
    if (word_.is("xxx 100101 xx iiiiiiiiiiiiiiii ddddd")) return lift_wide_move();
    return word_.is("xx0 100110 x iiiiii iiiiii nnnnn ddddd") && lift_bit_field();
  }

  bool lift_wide_move() {
    const Register to = word_.general(0);
    const auto shift = static_cast<uint16_t>(word_.field(22, 21) * 16);
    const uint64_t constant = uint64_t{word_.field(20, 5)} << shift;
    if (word_.bit(29)) {
      draft_.emit({Op::insert, to, to, kNoRegister, shift, word_.field(20, 5)});
      return finish(to);
    }
    draft_.set(to, low_bits(word_.bit(30) ? constant : ~constant, size_ * 8));
    return true;
  }

  // Of sbfm and ubfm, the forms that extend, shift left, or do both.
  bool lift_bit_field() {
    const Register to = word_.general(0);
    const bool is_signed = !word_.bit(30);
    const unsigned width = word_.field(15, 10) + 1;
    const unsigned shift = (size_ * 8 - word_.field(21, 16)) % (size_ * 8);
    if (shift != 0 && width + shift == size_ * 8U) {
      draft_.add_scaled(to, kNoRegister, word_.general(5), shift);
    } else if ((width == 8 || width == 16 || width == 32) && width + shift <= size_ * 8U) {
      draft_.extend(to, word_.general(5), width / 8, is_signed);
      if (shift != 0) draft_.add_scaled(to, kNoRegister, to, shift);
    } else {
      return false;
    }
    return finish(to);
  }

  bool lift_with_registers() {
    const bool sets_flags = word_.bit(29);
    const bool has_one_source = word_.field(20, 16) == word_.field(9, 5);
    if (word_.is("x01 01010 000 mmmmm 000000 11111 ddddd") ||                      // mov
        (word_.is("x0x 01010 000 mmmmm 000000 nnnnn ddddd") && has_one_source)) {  // and, orr
      if (size_ == 8) {
        draft_.add(word_.general(0), word_.general(16));
      } else {
        draft_.extend(word_.general(0), word_.general(16), 4, false);
      }
      return true;
    }
    if (word_.is("xxx 01011 000 mmmmm iiiiii nnnnn ddddd")) {  // add, sub, cmp
      return add(word_.general(0), word_.general(5), word_.general(16), word_.field(15, 10));
    }
    if (word_.is("xxx 01011 001 mmmmm xxx iii nnnnn ddddd")) {  // the same, of an extended register
      Register right = word_.general(16);
      const uint16_t size = 1 << word_.field(14, 13);
      if (size < size_)
        draft_.extend(word_.value, std::exchange(right, word_.value), size, word_.bit(15));
      return add(sets_flags ? word_.general(0) : word_.general_or_sp(0), word_.general_or_sp(5),
                 right, word_.field(12, 10));
    }
    // Code hardened against speculation masks registers with all ones, unless it is misspeculating.
    const bool masks_itself = word_.is("100 01010 000 mmmmm 000000 nnnnn ddddd") &&
                              word_.field(9, 5) == word_.field(4, 0);
    if (const Register reg = word_.general(0);
        masks_itself && (reg == link_ || word_.arch.callee_saved.contains(reg))) {
      draft_.lose(reg);
      return true;
    }
    if (word_.is("x00 11010100 mmmmm cccc 00 nnnnn ddddd")) {  // csel
      draft_.emit({Op::select, word_.general(0), word_.general(5), word_.general(16)});
      return finish(word_.general(0));
    }
    return false;
  }

  bool add(Register to, Register left, Register right, uint16_t shift) {
    const bool subtracts = word_.bit(30);
    const bool sets_flags = word_.bit(29);
    if (to == kNoRegister && subtracts && sets_flags && shift == 0 && right != word_.value)
      draft_.compare(left, right, size_);
    draft_.emit({subtracts ? Op::subtract : Op::add, to, left, right, shift});
    return finish(to, sets_flags);
  }

  bool lift_vector_length() {
    const auto add_granules = [&](Register to, Register from, int64_t granules) {
      draft_.emit({Op::add_vectors, to, from, kNoRegister, 0, granules});
    };
    // For bytes to doublewords, with the pattern that counts them all.
    const int64_t elements = (8 >> word_.field(23, 22)) * (word_.field(19, 16) + 1);
    if (word_.is("00000100 0x1 nnnnn 01010 iiiiii ddddd")) {  // addvl, addpl
      add_granules(word_.general_or_sp(0), word_.general_or_sp(16),
                   word_.signed_field(10, 5) * (word_.bit(22) ? 1 : 8));
    } else if (word_.is("00000100 101 11111 01010 iiiiii ddddd")) {  // rdvl
      add_granules(word_.general(0), kNoRegister, word_.signed_field(10, 5) * 8);
    } else if (word_.is("00000100 xx 10 iiii 111000 11111 ddddd")) {  // cntb
      add_granules(word_.general(0), kNoRegister, elements);
    } else if (word_.is("00000100 xx 11 iiii 11100x 11111 ddddd")) {  // incb, decb
      add_granules(word_.general(0), word_.general(0), word_.bit(10) ? -elements : elements);
    } else {
      return false;
    }
    return true;
  }

  // A register can wait in a vector register, which is mostly not followed.
  void move_from_vector(Register to, Register from) {
    if (from == kNoRegister) {
      draft_.lose(to);
    } else {
      draft_.add(to, from);
    }
  }

  bool lift_vector_move() {
    const bool has_one_source = word_.field(20, 16) == word_.field(9, 5);
    if (word_.is("10011110 01 100110 000000 nnnnn ddddd") ||  // fmov x, d
        word_.is("01001110 000 01000 001111 nnnnn ddddd")) {  // mov x, v.d[0]
      move_from_vector(word_.general(0), word_.vector(5));
    } else if (word_.is("10011110 10 101110 000000 nnnnn ddddd") ||  // the same, of v.d[1]
               word_.is("01001110 000 11000 001111 nnnnn ddddd")) {
      draft_.lose(word_.general(0));
    } else if (word_.is("10011110 01 100111 000000 nnnnn ddddd") ||  // fmov d, x
               word_.is("01001110 000 01000 000111 nnnnn ddddd")) {  // mov v.d[0], x
      draft_.add(word_.vector(0), word_.general(5));
    } else if (word_.is("00011110 01 100000 010000 nnnnn ddddd") ||  // fmov d, d
               word_.is("01x11110 000 01000 000001 nnnnn ddddd") ||  // mov d, v.d[0]
               word_.is("01101110 000 01000 000001 nnnnn ddddd") ||  // mov v.d[0], v.d[0]
               (word_.is("0x001110 101 mmmmm 000111 nnnnn ddddd") && has_one_source) ||
               (word_.is("00000100 011 mmmmm 001100 nnnnn ddddd") && has_one_source)) {
      move_from_vector(word_.vector(0), word_.vector(5));
    } else if (word_.is("01011110 000 11000 000001 nnnnn ddddd") ||  // the same, of v.d[1]
               word_.is("01101110 000 01000 010001 nnnnn ddddd")) {
      draft_.lose(word_.vector(0));
    } else {
      return writes_only_high_half();
    }
    return true;
  }

  bool writes_only_high_half() const {
    if (word_.is("10011110 10 101111 000000 nnnnn ddddd") ||  // fmov v.d[1], x
        word_.is("01001110 000 1xxxx 000111 nnnnn ddddd") ||  // ins
        word_.is("01101110 000 1xxxx 0xxxx1 nnnnn ddddd"))
      return true;
    // xtn2, shrn2, addhn2, fcvtn2 and their kin, which LLVM gives the old value as a source.
    if (!word_.is("01x0111x xxxxxxxx xxxxxxxx xxxxxxxx") || word_.decoded == nullptr) return false;
    const std::string_view name = word_.decoded->name;
    const bool narrows = name.contains("Nv") && !name.contains("MINv") && !name.contains("CVTN_");
    return (narrows || name.starts_with("BFCVTN2") || name.starts_with("FCVTN_F322")) &&
           word_.decoded->description->getOperandConstraint(1, llvm::MCOI::TIED_TO) == 0;
  }

  const Aarch64Instruction& word_;
  Draft& draft_;
  Register link_;
  uint16_t size_;  // of an arithmetic instruction's operands
};

class Aarch64Lifter final : public Lifter {
 public:
  explicit Aarch64Lifter(const Arch& arch) : arch_(arch), llvm_(arch) {}

  Encoding measure(const uint8_t* code, bool /*thumb*/) const override {
    const Word word{ByteReader({code, 4}).u32()};
    const auto distance_in = [&](unsigned high, unsigned low) {
      return Encoding{4, static_cast<int32_t>(word.signed_field(high, low) * 4), 0,
                      uint64_t{word.field(high, low)} << low};
    };
    if (word.is("x00101 iiiiiiiiiiiiiiiiiiiiiiiiii")) return distance_in(25, 0);  // b, bl
    if (word.is("01010100 iiiiiiiiiiiiiiiiiii x cccc") ||                         // b.cond
        word.is("x011010x iiiiiiiiiiiiiiiiiii ttttt"))                            // cbz
      return distance_in(23, 5);
    if (word.is("x011011x xxxxx iiiiiiiiiiiiii ttttt")) return distance_in(18, 5);  // tbz
    return {4};
  }

  bool lift(Bytes code, bool /*thumb*/, Draft& draft) override {
    const Word word{ByteReader(code).u32()};
    const auto decoded = llvm_.decode(code);
    if (decoded ? decoded->is_unpredictable : !is_newer_than_llvm(word)) return false;
    draft.size = 4;
    const Aarch64Instruction instruction{word, arch_, llvm_, decoded ? &*decoded : nullptr, draft};
    if (Lifting(instruction).lift()) return true;
    if (!decoded) {
      draft.overwrite(instruction.vector(0));
      return is_zeroing_unary(word);
    }
    llvm_.clobber(*decoded, draft);
    return !decoded->changes_flow();
  }

 private:
  const Arch& arch_;
  LlvmMc llvm_;
};

}  // namespace

std::unique_ptr<Lifter> make_aarch64_lifter(const Arch& arch) {
  return std::make_unique<Aarch64Lifter>(arch);
}

}  // namespace unspool
