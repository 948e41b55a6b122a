// A thread's variables have no address here, so the GOT words that TLS code loads are as unknown as
// those of imports, and its offsets stay zero.
#include "formats/object/relocation_kinds.h"

#include <llvm/BinaryFormat/ELF.h>

namespace unspool {
namespace {

using namespace llvm::ELF;
using namespace std::string_view_literals;
using Target = RelocationKind::Target;
using Base = RelocationKind::Base;
using Operation = RelocationKind::Operation;
using Twist = Field::Twist;

constexpr bool kDisplacement = true;

constexpr Field kWord6{1, {{{0, 6, 0}}}};
constexpr Field kWord8{1, {{{0, 8, 0}}}};
constexpr Field kWord16{2, {{{0, 16, 0}}}};
constexpr Field kWord31{4, {{{0, 31, 0}}}};
constexpr Field kWord32{4, {{{0, 32, 0}}}};
constexpr Field kWord64{8, {{{0, 64, 0}}}};
constexpr Field kUleb128{1, {}, false, Twist::uleb128};

struct Group {
  std::initializer_list<uint32_t> types;
  RelocationKind kind;
};

std::map<uint32_t, RelocationKind> by_type(std::initializer_list<Group> groups) {
  std::map<uint32_t, RelocationKind> kinds;
  for (const Group& group : groups) {
    for (const uint32_t type : group.types) kinds[type] = group.kind;
  }
  return kinds;
}

RelocationKinds x86_64_kinds() {
  // APX's forms of GOTPCRELX, GOTTPOFF and GOTPC32_TLSDESC, which LLVM 19 does not name.
  constexpr uint32_t kCode4Got = 43;
  constexpr uint32_t kCode4Tls = 44;
  constexpr uint32_t kCode4Descriptor = 45;
  return {by_type({
              {{R_X86_64_NONE, R_X86_64_DTPOFF32, R_X86_64_DTPOFF64, R_X86_64_TPOFF32,
                R_X86_64_TPOFF64, R_X86_64_TLSDESC_CALL, R_X86_64_SIZE32, R_X86_64_SIZE64},
               {}},
              {{R_X86_64_8}, {&kWord8}},
              {{R_X86_64_16}, {&kWord16}},
              {{R_X86_64_32, R_X86_64_32S}, {&kWord32}},
              {{R_X86_64_64}, {&kWord64}},
              {{R_X86_64_PC8}, {&kWord8, Target::symbol, Base::place}},
              {{R_X86_64_PC16}, {&kWord16, Target::symbol, Base::place}},
              {{R_X86_64_PC32}, {&kWord32, Target::branch_or_symbol, Base::place}},
              {{R_X86_64_PC64}, {&kWord64, Target::symbol, Base::place}},
              {{R_X86_64_PLT32}, {&kWord32, Target::branch, Base::place}},
              {{R_X86_64_GOTPCREL, R_X86_64_GOTPCRELX, R_X86_64_REX_GOTPCRELX, R_X86_64_TLSGD,
                R_X86_64_TLSLD, R_X86_64_GOTTPOFF, R_X86_64_GOTPC32_TLSDESC, kCode4Got, kCode4Tls,
                kCode4Descriptor},
               {&kWord32, Target::slot, Base::place}},
              {{R_X86_64_GOTPCREL64}, {&kWord64, Target::slot, Base::place}},
              {{R_X86_64_GOT32}, {&kWord32, Target::slot, Base::got}},
              {{R_X86_64_GOT64, R_X86_64_GOTPLT64}, {&kWord64, Target::slot, Base::got}},
              {{R_X86_64_GOTPC32}, {&kWord32, Target::got, Base::place}},
              {{R_X86_64_GOTPC64}, {&kWord64, Target::got, Base::place}},
              {{R_X86_64_GOTOFF64}, {&kWord64, Target::symbol, Base::got}},
              {{R_X86_64_PLTOFF64}, {&kWord64, Target::branch, Base::got}},
          }),
          {{"\xff\x25\0\0\0\0"sv, {{2, R_X86_64_PC32, -4}}}}};  // jmp *slot(%rip)
}

RelocationKinds i386_kinds() {
  constexpr uint32_t kSize32 = 38;
  return {by_type({
              {{R_386_NONE, R_386_TLS_LE, R_386_TLS_LE_32, R_386_TLS_LDO_32, R_386_TLS_DESC_CALL,
                kSize32},
               {}},
              {{R_386_8}, {&kWord8}},
              {{R_386_16}, {&kWord16}},
              {{R_386_32}, {&kWord32}},
              {{R_386_PC8}, {&kWord8, Target::symbol, Base::place}},
              {{R_386_PC16}, {&kWord16, Target::symbol, Base::place}},
              {{R_386_PC32}, {&kWord32, Target::branch_or_symbol, Base::place}},
              {{R_386_PLT32}, {&kWord32, Target::branch, Base::place}},
              {{R_386_GOT32, R_386_GOT32X}, {&kWord32, Target::slot, Base::got_if_indexed}},
              {{R_386_TLS_GD, R_386_TLS_LDM, R_386_TLS_GOTIE, R_386_TLS_IE_32, R_386_TLS_GOTDESC},
               {&kWord32, Target::slot, Base::got}},
              {{R_386_TLS_IE}, {&kWord32, Target::slot}},
              {{R_386_GOTPC}, {&kWord32, Target::got, Base::place}},
              {{R_386_GOTOFF}, {&kWord32, Target::symbol, Base::got}},
          }),
          {{"\xff\x25\0\0\0\0"sv, {{2, R_386_32}}}}};  // jmp *slot
}

RelocationKinds aarch64_kinds() {
  static constexpr Field kBranch26{4, {{{2, 26, 0}}}, kDisplacement};
  static constexpr Field kBranch19{4, {{{2, 19, 5}}}, kDisplacement};
  static constexpr Field kBranch14{4, {{{2, 14, 5}}}, kDisplacement};
  static constexpr Field kAdr{4, {{{0, 2, 29}, {2, 19, 5}}}, kDisplacement};
  static constexpr Field kAdrp{4, {{{12, 2, 29}, {14, 19, 5}}}};
  static constexpr Field kScaled15{4, {{{3, 12, 10}}}};
  // By the logarithm of the size of the access, and by the number of the half-word.
  static constexpr std::array<Field, 5> kLow12{{{4, {{{0, 12, 10}}}},
                                                {4, {{{1, 11, 10}}}},
                                                {4, {{{2, 10, 10}}}},
                                                {4, {{{3, 9, 10}}}},
                                                {4, {{{4, 8, 10}}}}}};
  static constexpr std::array<Field, 4> kMove{
      {{4, {{{0, 16, 5}}}}, {4, {{{16, 16, 5}}}}, {4, {{{32, 16, 5}}}}, {4, {{{48, 16, 5}}}}}};
  constexpr Target kSlot = Target::slot_with_addend;
  RelocationKinds kinds{
      by_type({
          {{R_AARCH64_NONE, R_AARCH64_TLSDESC_LDR, R_AARCH64_TLSDESC_ADD, R_AARCH64_TLSDESC_CALL,
            R_AARCH64_TLS_DTPREL64},
           {}},
          {{R_AARCH64_ABS16}, {&kWord16}},
          {{R_AARCH64_ABS32}, {&kWord32}},
          {{R_AARCH64_ABS64}, {&kWord64}},
          {{R_AARCH64_PREL16}, {&kWord16, Target::symbol, Base::place}},
          {{R_AARCH64_PREL32, R_AARCH64_PLT32}, {&kWord32, Target::symbol, Base::place}},
          {{R_AARCH64_PREL64}, {&kWord64, Target::symbol, Base::place}},
          {{R_AARCH64_MOVW_UABS_G0, R_AARCH64_MOVW_UABS_G0_NC}, {kMove.data()}},
          {{R_AARCH64_MOVW_UABS_G1, R_AARCH64_MOVW_UABS_G1_NC}, {&kMove[1]}},
          {{R_AARCH64_MOVW_UABS_G2, R_AARCH64_MOVW_UABS_G2_NC}, {&kMove[2]}},
          {{R_AARCH64_MOVW_UABS_G3}, {&kMove[3]}},
          {{R_AARCH64_LD_PREL_LO19}, {&kBranch19, Target::symbol, Base::place}},
          {{R_AARCH64_ADR_PREL_LO21}, {&kAdr, Target::symbol, Base::place}},
          {{R_AARCH64_ADR_PREL_PG_HI21, R_AARCH64_ADR_PREL_PG_HI21_NC},
           {&kAdrp, Target::symbol, Base::page}},
          {{R_AARCH64_ADD_ABS_LO12_NC, R_AARCH64_LDST8_ABS_LO12_NC}, {kLow12.data()}},
          {{R_AARCH64_LDST16_ABS_LO12_NC}, {&kLow12[1]}},
          {{R_AARCH64_LDST32_ABS_LO12_NC}, {&kLow12[2]}},
          {{R_AARCH64_LDST64_ABS_LO12_NC}, {&kLow12[3]}},
          {{R_AARCH64_LDST128_ABS_LO12_NC}, {&kLow12[4]}},
          {{R_AARCH64_TSTBR14}, {&kBranch14, Target::branch, Base::place}},
          {{R_AARCH64_CONDBR19}, {&kBranch19, Target::branch, Base::place}},
          {{R_AARCH64_JUMP26, R_AARCH64_CALL26}, {&kBranch26, Target::branch, Base::place}},
          {{R_AARCH64_GOTPCREL32}, {&kWord32, Target::slot, Base::place}},
          {{R_AARCH64_LD64_GOTPAGE_LO15}, {&kScaled15, kSlot, Base::got_page}},
          {{R_AARCH64_GOT_LD_PREL19, R_AARCH64_TLSIE_LD_GOTTPREL_PREL19,
            R_AARCH64_TLSDESC_LD_PREL19},
           {&kBranch19, kSlot, Base::place}},
          {{R_AARCH64_TLSGD_ADR_PREL21, R_AARCH64_TLSLD_ADR_PREL21, R_AARCH64_TLSDESC_ADR_PREL21},
           {&kAdr, kSlot, Base::place}},
          {{R_AARCH64_ADR_GOT_PAGE, R_AARCH64_TLSGD_ADR_PAGE21, R_AARCH64_TLSLD_ADR_PAGE21,
            R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21, R_AARCH64_TLSDESC_ADR_PAGE21},
           {&kAdrp, kSlot, Base::page}},
          {{R_AARCH64_LD64_GOT_LO12_NC, R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC,
            R_AARCH64_TLSDESC_LD64_LO12},
           {&kLow12[3], kSlot}},
          {{R_AARCH64_TLSGD_ADD_LO12_NC, R_AARCH64_TLSLD_ADD_LO12_NC, R_AARCH64_TLSDESC_ADD_LO12},
           {kLow12.data(), kSlot}},
      }),
      // adrp x16, slot; ldr x17, [x16, :lo12:slot]; br x17
      {{"\x10\0\0\x90\x11\x02\x40\xf9\x20\x02\x1f\xd6"sv,
        {{0, R_AARCH64_ADR_PREL_PG_HI21}, {4, R_AARCH64_LDST64_ABS_LO12_NC}}}}};
  // Those of the other TLS models are offsets.
  for (uint32_t type = R_AARCH64_TLSGD_ADR_PREL21; type <= R_AARCH64_TLSLD_LDST128_DTPREL_LO12_NC;
       ++type)
    kinds.by_type.try_emplace(type);
  return kinds;
}

RelocationKinds arm_kinds() {
  static constexpr Field kBranch{4, {{{2, 24, 0}}}, kDisplacement};
  static constexpr Field kMovw{4, {{{0, 12, 0}, {12, 4, 16}}}};
  static constexpr Field kMovt{4, kMovw.runs, false, Twist::high_half};
  static constexpr Field kThumbMovw{4, {{{0, 8, 16}, {8, 3, 28}, {11, 1, 10}, {12, 4, 0}}}};
  static constexpr Field kThumbMovt{4, kThumbMovw.runs, false, Twist::high_half};
  static constexpr Field kThumb8{2, {{{1, 8, 0}}}, kDisplacement};
  static constexpr Field kThumb11{2, {{{1, 11, 0}}}, kDisplacement};
  static constexpr Field kThumb19{
      4, {{{1, 11, 16}, {12, 6, 0}, {18, 1, 29}, {19, 1, 27}, {20, 1, 10}}}, kDisplacement};
  static constexpr Field kThumb24{
      4,
      {{{1, 11, 16}, {12, 10, 0}, {22, 1, 27}, {23, 1, 29}, {24, 1, 10}}},
      kDisplacement,
      Twist::thumb_branch};
  const auto thumb = [](const Field& field, Target target) {
    return RelocationKind{&field, target, Base::place, Operation::store, Mode::alternate};
  };
  return {by_type({
              {{R_ARM_NONE, R_ARM_V4BX, R_ARM_TLS_LE32, R_ARM_TLS_LDO32, R_ARM_TLS_DESCSEQ,
                R_ARM_THM_TLS_DESCSEQ16, R_ARM_THM_TLS_DESCSEQ32, R_ARM_SBREL32, R_ARM_GNU_VTENTRY,
                R_ARM_GNU_VTINHERIT},
               {}},
              {{R_ARM_ABS8}, {&kWord8}},
              {{R_ARM_ABS16}, {&kWord16}},
              {{R_ARM_ABS32, R_ARM_TARGET1}, {&kWord32}},
              {{R_ARM_REL32}, {&kWord32, Target::symbol, Base::place}},
              {{R_ARM_PREL31}, {&kWord31, Target::symbol, Base::place}},
              {{R_ARM_PC24, R_ARM_JUMP24, R_ARM_PLT32}, {&kBranch, Target::branch, Base::place}},
              {{R_ARM_CALL, R_ARM_TLS_CALL}, {&kBranch, Target::exchanging_call, Base::place}},
              {{R_ARM_THM_CALL, R_ARM_THM_TLS_CALL}, thumb(kThumb24, Target::exchanging_call)},
              {{R_ARM_THM_JUMP24}, thumb(kThumb24, Target::branch)},
              {{R_ARM_THM_JUMP19}, thumb(kThumb19, Target::branch)},
              {{R_ARM_THM_JUMP11}, thumb(kThumb11, Target::branch)},
              {{R_ARM_THM_JUMP8}, thumb(kThumb8, Target::branch)},
              {{R_ARM_MOVW_ABS_NC}, {&kMovw}},
              {{R_ARM_MOVT_ABS}, {&kMovt}},
              {{R_ARM_THM_MOVW_ABS_NC}, {&kThumbMovw}},
              {{R_ARM_THM_MOVT_ABS}, {&kThumbMovt}},
              {{R_ARM_MOVW_PREL_NC}, {&kMovw, Target::symbol, Base::place}},
              {{R_ARM_MOVT_PREL}, {&kMovt, Target::symbol, Base::place}},
              {{R_ARM_THM_MOVW_PREL_NC}, {&kThumbMovw, Target::symbol, Base::place}},
              {{R_ARM_THM_MOVT_PREL}, {&kThumbMovt, Target::symbol, Base::place}},
              {{R_ARM_BASE_PREL}, {&kWord32, Target::got, Base::place}},
              {{R_ARM_GOTOFF32}, {&kWord32, Target::symbol, Base::got}},
              {{R_ARM_GOT_BREL}, {&kWord32, Target::slot, Base::got}},
              {{R_ARM_GOT_PREL, R_ARM_TARGET2, R_ARM_TLS_GD32, R_ARM_TLS_LDM32, R_ARM_TLS_IE32,
                R_ARM_TLS_GOTDESC},
               {&kWord32, Target::slot, Base::place}},
          }),
          // movw ip, :lower16:slot; movt ip, :upper16:slot; ldr pc, [ip]
          {{"\0\xc0\0\xe3\0\xc0\x40\xe3\0\xf0\x9c\xe5"sv,
            {{0, R_ARM_MOVW_ABS_NC}, {4, R_ARM_MOVT_ABS}}},
           {"\x40\xf2\0\x0c\xc0\xf2\0\x0c\xdc\xf8\0\xf0"sv,
            {{0, R_ARM_THM_MOVW_ABS_NC}, {4, R_ARM_THM_MOVT_ABS}}}}};
}

// The assembler leaves room for a linker to shorten code, and so leaves every distance to a pair of
// relocations. Nothing is shortened here.
RelocationKinds riscv64_kinds() {
  static constexpr Field kHigh{4, {{{12, 20, 12}}}, false, Twist::rounded};
  static constexpr Field kLow{4, {{{0, 12, 20}}}};
  static constexpr Field kLowOfStore{4, {{{0, 5, 7}, {5, 7, 25}}}};
  static constexpr Field kCall{8, {{{12, 20, 12}, {0, 12, 52}}}, false, Twist::rounded};
  static constexpr Field kBranch{
      4, {{{1, 4, 8}, {5, 6, 25}, {11, 1, 7}, {12, 1, 31}}}, kDisplacement};
  static constexpr Field kJump{
      4, {{{1, 10, 21}, {11, 1, 20}, {12, 8, 12}, {20, 1, 31}}}, kDisplacement};
  static constexpr Field kShortBranch{
      2, {{{1, 2, 3}, {3, 2, 10}, {5, 1, 2}, {6, 2, 5}, {8, 1, 12}}}, kDisplacement};
  static constexpr Field kShortJump{2,
                                    {{{1, 3, 3},
                                      {4, 1, 11},
                                      {5, 1, 2},
                                      {6, 1, 7},
                                      {7, 1, 6},
                                      {8, 2, 9},
                                      {10, 1, 8},
                                      {11, 1, 12}}},
                                    kDisplacement};
  const auto add = [](const Field& field) {
    return RelocationKind{.field = &field, .operation = Operation::add};
  };
  const auto subtract = [](const Field& field) {
    return RelocationKind{.field = &field, .operation = Operation::subtract};
  };
  return {by_type({
              {{R_RISCV_NONE, R_RISCV_RELAX, R_RISCV_ALIGN, R_RISCV_TPREL_HI20,
                R_RISCV_TPREL_LO12_I, R_RISCV_TPREL_LO12_S, R_RISCV_TPREL_ADD, R_RISCV_TLSDESC_CALL,
                R_RISCV_TLS_DTPREL32, R_RISCV_TLS_DTPREL64},
               {}},
              {{R_RISCV_SET6}, {&kWord6}},
              {{R_RISCV_SET8}, {&kWord8}},
              {{R_RISCV_SET16}, {&kWord16}},
              {{R_RISCV_32, R_RISCV_SET32}, {&kWord32}},
              {{R_RISCV_64}, {&kWord64}},
              {{R_RISCV_SET_ULEB128}, {&kUleb128}},
              {{R_RISCV_ADD8}, add(kWord8)},
              {{R_RISCV_ADD16}, add(kWord16)},
              {{R_RISCV_ADD32}, add(kWord32)},
              {{R_RISCV_ADD64}, add(kWord64)},
              {{R_RISCV_SUB6}, subtract(kWord6)},
              {{R_RISCV_SUB8}, subtract(kWord8)},
              {{R_RISCV_SUB16}, subtract(kWord16)},
              {{R_RISCV_SUB32}, subtract(kWord32)},
              {{R_RISCV_SUB64}, subtract(kWord64)},
              {{R_RISCV_SUB_ULEB128}, subtract(kUleb128)},
              {{R_RISCV_32_PCREL, R_RISCV_PLT32}, {&kWord32, Target::symbol, Base::place}},
              {{R_RISCV_GOT32_PCREL}, {&kWord32, Target::slot, Base::place}},
              {{R_RISCV_BRANCH}, {&kBranch, Target::branch, Base::place}},
              {{R_RISCV_JAL}, {&kJump, Target::branch, Base::place}},
              {{R_RISCV_RVC_BRANCH}, {&kShortBranch, Target::branch, Base::place}},
              {{R_RISCV_RVC_JUMP}, {&kShortJump, Target::branch, Base::place}},
              {{R_RISCV_CALL, R_RISCV_CALL_PLT}, {&kCall, Target::branch, Base::place}},
              {{R_RISCV_HI20}, {&kHigh}},
              {{R_RISCV_LO12_I}, {&kLow}},
              {{R_RISCV_LO12_S}, {&kLowOfStore}},
              {{R_RISCV_PCREL_HI20}, {&kHigh, Target::symbol, Base::place}},
              {{R_RISCV_GOT_HI20, R_RISCV_TLS_GOT_HI20, R_RISCV_TLS_GD_HI20, R_RISCV_TLSDESC_HI20},
               {&kHigh, Target::slot, Base::place}},
              {{R_RISCV_PCREL_LO12_I, R_RISCV_TLSDESC_LOAD_LO12, R_RISCV_TLSDESC_ADD_LO12},
               {&kLow, Target::value_of_high_half}},
              {{R_RISCV_PCREL_LO12_S}, {&kLowOfStore, Target::value_of_high_half}},
          }),
          // lui t3, %hi(slot); ld t3, %lo(slot)(t3); jr t3
          {{"\x37\x0e\0\0\x03\x3e\x0e\0\x67\0\x0e\0"sv, {{0, R_RISCV_HI20}, {4, R_RISCV_LO12_I}}}}};
}

}  // namespace

const RelocationKinds& relocation_kinds(const Arch& arch) {
  static const std::map<uint16_t, RelocationKinds> all{{EM_X86_64, x86_64_kinds()},
                                                       {EM_386, i386_kinds()},
                                                       {EM_AARCH64, aarch64_kinds()},
                                                       {EM_ARM, arm_kinds()},
                                                       {EM_RISCV, riscv64_kinds()}};
  const auto found = all.find(arch.elf_machine);
  if (found == all.end()) fail("object files for {} cannot be read; link them first", arch.name);
  return found->second;
}

}  // namespace unspool
