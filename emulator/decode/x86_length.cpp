#include "emulator/decode/x86_length.h"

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
    "BZBBmmmmmmmmmmmm"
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

// After 0f, or a VEX or EVEX prefix.
Form read_escaped_opcode(uint8_t escape, const uint8_t*& next, bool is_64_bit) {
  unsigned map = 1;
  if (escape == 0x0f) {
    if (kTwoByte[*next].special == 'x') map = *next++ == 0x38 ? 2 : 3;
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
  return {.has_modrm = true, .immediate = map == 3};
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
  const bool wide = has_rex && (*next & 8) != 0;
  next += has_rex ? 1 : 0;

  const uint8_t opcode = *next++;
  Form form = kOneByte[opcode];
  if (form.special == 'x') {
    form = read_escaped_opcode(opcode, next, is_64_bit);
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
    if ((opcode & 0xfe) == 0xc6 && displacement_size != 0)
      unused_size = form.immediate;  // stored, not followed
  }
  const size_t size = next + form.immediate - code;
  if (size >= Encoding::kMaxSize) return {Encoding::kMaxSize};

  Encoding encoding{static_cast<uint8_t>(size)};
  if (displacement_size != 0) {
    uint32_t stored = 0;
    std::memcpy(&stored, displacement, sizeof stored);
    encoding.displacement = static_cast<int32_t>(sign_extend(stored, displacement_size * 8));
    encoding.cleared_at = displacement - code;
    encoding.cleared_bits = low_bits(~uint64_t{0}, (displacement_size + unused_size) * 8);
  }
  return encoding;
}

}  // namespace unspool
