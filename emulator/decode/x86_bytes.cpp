#include "emulator/decode/x86_bytes.h"

namespace unspool {
namespace {

// What follows each opcode, a line for each high nibble:
//   . nothing     b 1 byte       w 2 bytes        e 3 bytes     z 2 or 4 bytes    v 2, 4 or 8 bytes
//   m ModRM       B ModRM, b     Z ModRM, z       t as B, T as Z, but only for `test`
//   j short jump  J near jump    o an address     p a prefix    x an escape to another map
constexpr std::string_view kOneByteMap =
    "mmmmbz..mmmmbz.x"
    "mmmmbz..mmmmbz.."
    "mmmmbzp.mmmmbzp."
    "mmmmbzp.mmmmbzp."
    "................"
    "................"
    "..xmppppzZbB...."
    "jjjjjjjjjjjjjjjj"
    "BZBBmmmmmmmmmmmx"
    "................"
    "oooo....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..b.."
    "mmmmbb..mmmmmmmm"
    "jjjjbbbbJJ.j...."
    "p.pp..tT......mm";

constexpr std::string_view kTwoByteMap =
    "mmmm.........m.B"
    "mmmmmmmmmmmmmmmm"
    "mmmm....mmmmmmmm"
    "........x.x....."
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mm..mmmm"
    "JJJJJJJJJJJJJJJJ"
    "mmmmmmmmmmmmmmmm"
    "...mBm.....mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";

struct Form {
  bool has_modrm = false;
  uint8_t immediate = 0;  // bytes, with a 32-bit operand size
  bool follows_operand_size = false;
  bool is_jump = false;
  char special = 0;
};

constexpr std::array<Form, 256> forms_of(std::string_view map) {
  const auto is = [](char letter, std::string_view letters) { return letters.contains(letter); };
  std::array<Form, 256> forms;
  for (size_t opcode = 0; opcode < forms.size(); ++opcode) {
    const char letter = map[opcode];
    const int immediate = is(letter, "bBtj") * 1 + is(letter, "w") * 2 + is(letter, "e") * 3 +
                          is(letter, "zZTvJo") * 4;
    forms[opcode] = {is(letter, "mBZtT"), static_cast<uint8_t>(immediate), is(letter, "zZTv"),
                     is(letter, "jJ"), is(letter, "pxvotT") ? letter : '\0'};
  }
  return forms;
}

constexpr auto kOneByte = forms_of(kOneByteMap);
constexpr auto kTwoByte = forms_of(kTwoByteMap);

constexpr uint8_t kRex2 = 0xd5;
constexpr uint8_t kRexW = 8;

// After 0f, or a VEX, XOP or EVEX prefix.
Form read_escaped_opcode(uint8_t escape, const uint8_t*& next, bool is_64_bit) {
  unsigned map = 1;
  if (escape == 0x0f) {
    if (kTwoByte[*next].special == 'x') map = *next++ == 0x38 ? 2 : 3;
  } else if (escape == 0x8f) {
    if ((*next & 0x38) == 0) return {.has_modrm = true};  // pop
    constexpr std::array<uint8_t, 4> kXopImmediates{1, 0, 4};
    const uint8_t immediate = kXopImmediates[*next & 3];
    next += 3;
    return {.has_modrm = true, .immediate = immediate};
  } else if (!is_64_bit && *next < 0xc0) {
    return {.has_modrm = true};  // les, lds or bound
  } else if (escape == 0xc5) {
    next += 1;
  } else {
    map = *next & 7;
    next += escape == 0xc4 ? 2 : 3;
  }
  const uint8_t opcode = *next++;
  if (map == 1 && (escape == 0x0f || (opcode & 0xfc) != 0x78)) return kTwoByte[opcode];
  return {.has_modrm = true, .immediate = map == 3, .special = map == 4 ? 'a' : '\0'};
}

// Of the opcodes after 0f, those for general registers to which f2 and f3 mean nothing.
bool ignores_repeat(uint8_t opcode) {
  constexpr std::string_view kOthers =
      "\xa3\xa4\xa5\xab\xac\xad\xaf\xb1\xb3\xb6\xb7\xba\xbb\xbe\xbf\xc1";
  const bool is_conditional = (opcode & 0xf0) == 0x40 || (opcode & 0xf0) == 0x80;
  return is_conditional || kOthers.contains(static_cast<char>(opcode));
}

}  // namespace

Encoding measure_x86(const uint8_t* code, bool is_64_bit) {
  const uint8_t* next = code;
  bool short_operand = false;
  bool short_address = false;
  for (; kOneByte[*next].special == 'p' && next < code + 14; ++next) {
    short_operand |= *next == 0x66;
    short_address |= *next == 0x67;
  }
  const bool has_rex = is_64_bit && (*next & 0xf0) == 0x40;
  next += has_rex ? 1 : 0;

  // APX's prefix has a byte of its own, whose top bit stands for 0f.
  const bool has_rex2 = is_64_bit && *next == kRex2;
  const bool wide = (has_rex && (next[-1] & kRexW) != 0) || (has_rex2 && (next[1] & kRexW) != 0);
  const bool is_two_byte = has_rex2 && next[1] >= 0x80;
  next += has_rex2 ? 2 : 0;

  const uint8_t opcode = *next++;
  Form form = is_two_byte ? kTwoByte[opcode] : kOneByte[opcode];
  if (form.special == 'x') {
    form = read_escaped_opcode(opcode, next, is_64_bit);
    // APX's map 4 has immediates of every kind, and is rare enough to go by its real bytes.
    if (form.special == 'a') return {Encoding::kMaxSize};
  } else if ((form.special == 'v' && wide) || (form.special == 'o' && is_64_bit)) {
    form.immediate = 8;
  } else if ((form.special == 't' || form.special == 'T') && (*next & 0x30) != 0) {
    form = {.has_modrm = true};
  }
  if (short_operand && form.follows_operand_size && !wide) form.immediate = 2;

  // A `mov` of a constant to a register has no other number, so that counts as its displacement.
  const bool moves_constant = form.special == 'v' && form.immediate == 4;
  const uint8_t* displacement = next;
  unsigned displacement_size = form.is_jump || moves_constant ? form.immediate : 0;
  unsigned unused_size = 0;
  if (form.has_modrm) {
    const unsigned mod = *next >> 6;
    const unsigned rm = *next++ & 7;
    const unsigned base = mod != 3 && rm == 4 ? *next++ & 7 : rm;
    displacement = next;
    displacement_size = mod == 1 ? 1 : (mod == 2 || (mod == 0 && base == 5) ? 4 : 0);
    next += displacement_size;
    // EVEX scales a short displacement, and on i386 one of zero makes a `lea` a nop.
    if ((opcode == 0x62 && mod == 1) || (opcode == 0x8d && !is_64_bit) || short_address)
      displacement_size = 0;
    if ((opcode & 0xfe) == 0xc6 && !is_two_byte && displacement_size != 0)
      unused_size = form.immediate;  // stored, not followed
  }
  const size_t size = next + form.immediate - code;
  if (size >= Encoding::kMaxSize) return {Encoding::kMaxSize};

  Encoding encoding{static_cast<uint8_t>(size)};
  if (displacement_size != 0) {
    uint32_t stored = 0;
    std::memcpy(&stored, displacement, sizeof stored);
    if (form.is_jump && displacement_size == 4 &&
        static_cast<int32_t>(stored) == kUnrelocatedBranch)
      return encoding;
    encoding.displacement = static_cast<int32_t>(sign_extend(stored, displacement_size * 8));
    encoding.cleared_at = displacement - code;
    encoding.cleared_bits = low_bits(~uint64_t{0}, (displacement_size + unused_size) * 8);
  }
  return encoding;
}

// LLVM takes `lock` and the prefixes before it for instructions of their own, obeys a REX prefix
// that a processor ignores, and has forgotten MPX and some reserved nops.
RespeltX86 respell_x86(Bytes code, bool is_64_bit) {
  uint8_t segment = 0;
  uint8_t repeat = 0;
  uint8_t rex = 0;
  RespeltX86 respelt;
  X86Prefixes& prefixes = respelt.prefixes;
  size_t count = 0;
  for (; count < code.size(); ++count) {
    const uint8_t byte = code[count];
    const bool is_rex = is_64_bit && (byte & 0xf0) == 0x40;
    if (!is_rex && kOneByte[byte].special != 'p') break;
    rex = is_rex ? byte : 0;
    prefixes.short_operand |= byte == 0x66;
    prefixes.short_address |= byte == 0x67;
    if (byte == 0xf2 || byte == 0xf3) repeat = byte;
    // Of the segments, all but fs and gs start at zero. In 64-bit code they are not even chosen.
    if (byte == 0x64 || byte == 0x65) segment = byte;
    if (byte < 0x40 && !is_64_bit) segment = 0;
  }
  const Bytes rest = code.subspan(count);
  if (rest.empty()) return respelt;

  // Before an exchange or a move to memory, f2 and f3 are only hints to elide a lock.
  const bool is_pause = rest[0] == 0x90 && repeat == 0xf3 && rex == 0;
  const bool exchanges = (rest[0] & 0xf8) == 0x90 || (rest[0] & 0xfe) == 0x86;
  if (!is_pause && (exchanges || (rest[0] & 0xfe) == 0x88 || (rest[0] & 0xfe) == 0xc6)) repeat = 0;
  // After 0f, LLVM would let them hide the operand size.
  if (rest.size() > 1 && rest[0] == 0x0f && ignores_repeat(rest[1])) repeat = 0;
  prefixes.repeats = repeat != 0;
  const bool is_near_jcc = rest.size() > 1 && rest[0] == 0x0f && kTwoByte[rest[1]].is_jump;
  if (is_near_jcc && (rex & kRexW) != 0) prefixes.short_operand = false;
  const std::array<uint8_t, 5> kept{
      segment, static_cast<uint8_t>(prefixes.short_address ? 0x67 : 0),
      static_cast<uint8_t>(prefixes.short_operand ? 0x66 : 0), repeat, rex};
  std::ranges::remove_copy(kept, std::back_inserter(respelt.bytes), 0);
  respelt.dropped = count - respelt.bytes.size();
  const size_t opcode_at = respelt.bytes.size();
  respelt.bytes.append(rest.begin(), rest.end());

  const bool has_second_byte = rest.size() > 1;
  if (has_second_byte && rest[0] == 0x0f) {
    uint8_t& opcode = respelt.bytes[opcode_at + 1];
    if (opcode == 0x1b && prefixes.short_operand && repeat == 0) {
      opcode = 0x11;  // bndmov stores as movupd does
    } else if (opcode >= 0x19 && opcode <= 0x1b) {
      opcode = 0x1f;  // nop
    } else if (opcode == 0xff) {
      opcode = 0xb9;  // ud0 traps as ud1 does
    }
  }
  // Outside 64-bit code there is no vpextrq, and a processor ignores the bit that asks for it.
  if (!is_64_bit && rest.size() > 4 && rest[0] == 0x62 && (rest[1] & 0xc7) == 0xc3 &&
      rest[4] == 0x16)
    respelt.bytes[opcode_at + 2] &= 0x7f;
  const bool has_rex2 = is_64_bit && has_second_byte && rest[0] == kRex2;
  if (((has_rex2 ? rest[1] : rex) & kRexW) != 0) prefixes.short_operand = false;
  return respelt;
}

}  // namespace unspool
