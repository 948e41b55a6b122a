#include "tests/support/encodings.h"

namespace unspool::test {
namespace {

// Half of them have few bits set below the top, so that offsets are small.
Code draw_word(std::mt19937_64& random) {
  uint32_t word = random();
  if (random() % 2 == 0) word &= random() | 0xffc0007f;
  return {reinterpret_cast<uint8_t*>(&word), reinterpret_cast<uint8_t*>(&word + 1)};
}

// Prefixes, an escape to one of the opcode maps, an opcode, and mostly small numbers after it.
Code draw_x86(bool is_64_bit, std::mt19937_64& random) {
  const auto any = [&] { return static_cast<uint8_t>(random()); };
  const auto bits = [&](unsigned fixed, unsigned free) {
    return static_cast<uint8_t>(fixed | (random() & free));
  };
  // These bits are inverted, so that ones leave the registers that they extend alone.
  // NOLINTNEXTLINE(misc-redundant-expression): each call draws anew.
  const auto mostly_ones = [&](unsigned mask) { return (random() | random() | random()) & mask; };
  constexpr std::array<uint8_t, 12> kPrefixes{0x66, 0x66, 0x66, 0xf2, 0xf2, 0xf3,
                                              0xf3, 0xf0, 0x67, 0x64, 0x2e, 0x26};
  Code code;
  const unsigned map = random() % 12;
  if (map < 7) {
    while (code.size() < 4 && random() % 5 < 2) code.push_back(kPrefixes[any() % kPrefixes.size()]);
    if (is_64_bit && random() % 2 == 0) code.push_back(bits(0x40, 0xf));
  }
  switch (map) {
    case 0:
    case 1:
    case 2: break;
    case 3:
    case 4: code.push_back(0x0f); break;
    case 5: code.insert(code.end(), {0x0f, bits(0x38, 2)}); break;
    case 6: code.insert(code.end(), {0xd5, any()}); break;
    case 7:
      code.insert(code.end(), {0xc4, bits(mostly_ones(0xe0), 3), bits(mostly_ones(0x78), 0x87)});
      break;
    case 8: code.insert(code.end(), {0x8f, bits(0xe8, 3), bits(mostly_ones(0x78), 0x84)}); break;
    default:
      code.insert(code.end(), {0x62, bits(mostly_ones(0xf0), 7), bits(mostly_ones(0x7c), 0x83),
                               bits(mostly_ones(8), random() | 0x60)});
  }
  code.insert(code.end(), {any(), any(), any()});
  while (code.size() < Encoding::kMaxSize) code.push_back(random() % 4 == 0 ? any() : 0);
  return code;
}

}  // namespace

std::map<std::string, std::vector<Code>> find_encodings(const Arch& arch, const LlvmMc& llvm,
                                                        bool thumb, const EncodingSearch& search,
                                                        std::mt19937_64& random) {
  struct Found {
    std::string_view name;
    size_t seen = 0;
    std::vector<Code> kept;
  };
  std::vector<Found> found(llvm.opcode_count());
  std::vector<Code> fresh;
  const auto consider = [&](const Code& code) {
    if (thumb && code[1] == 0xbf && (code[0] & 0xf) != 0) return;
    Bytes rest = code;
    auto decoded = llvm.decode(rest);
    while (decoded && decoded->name.ends_with("_PREFIX")) {
      rest = rest.subspan(decoded->size);
      decoded = llvm.decode(rest);
    }
    if (!decoded || decoded->is_unpredictable) return;
    Found& opcode = found[decoded->inst.getOpcode()];
    opcode.name = decoded->name;
    if (opcode.seen++ == 0 && search.flips_bits) fresh.push_back(code);
    // Each encoding has the same chance to be kept.
    if (opcode.kept.size() < search.each) {
      opcode.kept.push_back(code);
    } else if (const size_t place = random() % opcode.seen; place < search.each) {
      opcode.kept[place] = code;
    }
  };

  const bool is_x86 = arch.instruction_alignment == 1;
  for (size_t i = 0; i < search.draws; ++i)
    consider(is_x86 ? draw_x86(arch.word_size == 8, random) : draw_word(random));
  while (!fresh.empty()) {
    const Code start = fresh.back();
    fresh.pop_back();
    const size_t bits = std::min<size_t>(start.size(), 7) * 8;
    for (size_t first = 0; first < bits; ++first) {
      for (size_t second = first; second < (is_x86 ? first + 1 : bits); ++second) {
        Code code = start;
        code[first / 8] ^= 1 << first % 8;
        if (second != first) code[second / 8] ^= 1 << second % 8;
        consider(code);
      }
    }
  }

  std::map<std::string, std::vector<Code>> by_name;
  for (Found& opcode : found) {
    if (opcode.seen > 0) by_name[std::string(opcode.name)] = std::move(opcode.kept);
  }
  return by_name;
}

}  // namespace unspool::test
