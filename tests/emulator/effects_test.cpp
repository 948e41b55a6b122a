// Each decoder's effects against Unicorn, on instructions from real libraries.
#include <random>
#include <set>

#include "emulator/decode/decoder.h"
#include "emulator/decode/llvm_mc.h"
#include "tests/support/cpu.h"

namespace unspool::test {
namespace {

using Op = Effect::Op;
using Number = std::optional<uint64_t>;  // nothing where the effects do not claim a value

struct Prediction {
  std::array<Number, kNoRegister + 1> registers;
  std::vector<std::pair<Range, Number>> stores;
};

// The plain meaning of an effect, on numbers.
Number result_of(const Effect& effect, Address address, Number a, Number b, const Cpu& cpu) {
  if (!a || !b) return std::nullopt;
  const unsigned bits = effect.amount * 8;
  switch (effect.op) {
    case Op::add: return *a + (*b << effect.amount) + effect.constant;
    case Op::subtract: return *a - (*b << effect.amount);
    case Op::address: return (address >> effect.amount << effect.amount) + effect.constant;
    case Op::mask: return *a & effect.constant;
    case Op::mark_thumb: return *a | 1;
    case Op::shift_right: return *a >> effect.amount;
    case Op::insert:
      return (*a & ~(uint64_t{0xffff} << effect.amount)) | effect.constant << effect.amount;
    case Op::zero_extend: return low_bits(*a, bits);
    case Op::sign_extend: return sign_extend(*a, bits);
    case Op::load: return cpu.read_number(*a + effect.constant, effect.amount);
    case Op::load_signed:
      return sign_extend(cpu.read_number(*a + effect.constant, effect.amount), bits);
    default: return std::nullopt;
  }
}

Prediction predict(const Arch& arch, const Located& located, const Cpu& cpu) {
  Prediction prediction;
  auto& regs = prediction.registers;
  const auto wrapped = [&](uint64_t value) { return low_bits(value, arch.word_size * 8); };
  for (const Register reg : arch.general()) regs[reg] = cpu.get(reg);
  for (Effect effect : located->effects) {
    regs[kNoRegister] = 0;
    if (effect.is_displaced) effect.constant += located.displacement;
    if ((effect.op == Op::store || effect.op == Op::maybe_store) && regs[effect.a]) {
      const uint64_t address = wrapped(*regs[effect.a] + effect.constant);
      prediction.stores.emplace_back(Range{address, address + effect.amount},
                                     effect.b == kNoRegister ? Number() : regs[effect.b]);
    }
    const Number result = result_of(effect, located.address, regs[effect.a], regs[effect.b], cpu);
    regs[effect.to] = result ? Number(wrapped(*result)) : result;
  }
  for (const Register reg : located->overwrites) regs[reg].reset();
  return prediction;
}

// Empty if Unicorn did what was predicted.
std::string compare(const Arch& arch, const Located& located, const Prediction& prediction,
                    const Cpu& cpu, uint64_t sp) {
  const bool is_call = located->flow == Flow::call;
  for (const Register reg : arch.general()) {
    if (is_call && reg == (arch.link_register ? located->link : kSp)) continue;
    if (prediction.registers[reg] && *prediction.registers[reg] != cpu.get(reg))
      return std::string(arch.name_of(reg));
  }
  for (const auto& [range, value] : prediction.stores) {
    if (value && low_bits(*value, range.size() * 8) != cpu.read_number(range.begin, range.size()))
      return "stored value";
  }
  for (const Range store : cpu.stores) {
    const bool is_covered = std::ranges::any_of(
        prediction.stores, [&](const auto& each) { return each.first.contains(store.begin); });
    const bool is_in_frame = store.begin - (sp - 0x1000) < 0x2000;
    if (is_in_frame && !is_covered && !is_call) return "a store to the frame";
  }
  const Number destination = located->flow == Flow::next ? located.end()
                             : located->is_direct()      ? located.destination().address
                                                         : prediction.registers[located->target];
  const bool may_repeat = cpu.get(kPc) == located.address;
  return destination && (*destination & ~uint64_t{1}) != (cpu.get(kPc) & ~uint64_t{1}) &&
                 !may_repeat
             ? "pc"
             : "";
}

// At most a few of each shape, from the starts of functions and on to their first returns.
std::vector<Located> sample_instructions(const Binary& binary, Decoder& decoder) {
  std::map<std::string, int> seen;
  Disassembler disassembler(binary.arch());
  std::vector<Located> sample;
  for (const Symbol& symbol : binary.symbols()) {
    if (symbol.kind != Symbol::Kind::function) continue;
    Cursor cursor(decoder, binary, symbol.start());
    for (int count = 0; count < 60 && cursor.position().address < symbol.range.end; ++count) {
      const Located located = cursor.next();
      if (located->flow >= Flow::trap) break;
      if (located.is_conditional() || located->it_block != 0) continue;
      std::string shape = disassembler.text_of(binary.code_at(located.address), located);
      const std::string mnemonic = shape.substr(0, shape.find(' '));
      // Unicorn mistakes these for older instructions.
      if (mnemonic.starts_with('k') || mnemonic == "xabort") continue;
      std::erase_if(shape, [](char letter) { return std::isxdigit(letter) != 0; });
      if (++seen[mnemonic + shape] <= 3) sample.push_back(located);
      if (located->flow != Flow::next && located->flow != Flow::call) break;
    }
  }
  return sample;
}

class Effects : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Effects, each_target(), target_name);

TEST_P(Effects, MatchUnicorn) {
  const Arch& arch = GetParam().arch();
  std::mt19937 random(7);
  size_t compared = 0;
  std::vector<std::string> mistakes;
  for (const char* library : {"libc.so.6", "libm.so.6", "libstdc++.so.6"}) {
    const Binary binary(map_file(GetParam().libraries + library));
    Decoder decoder(arch);
    Disassembler disassembler(arch);
    Cpu cpu(binary.elf());
    // Registers are small, and so is what they point to, so that sums of them are mapped too.
    constexpr uint64_t kData = 0x1000'0000;
    std::vector<uint32_t> data(1 << 16);
    for (size_t i = 0; i < data.size(); i += arch.word_size / 4)
      data[i] = kData + random() % 0x1000 * 16;
    for (const Located& located : sample_instructions(binary, decoder)) {
      for (const Register reg : arch.general())
        cpu.set(reg, kData + 0x10000 + random() % 0x1000 * 16);
      const uint64_t sp = kData + 0x30000;
      cpu.set(kSp, sp);
      cpu.write(kData, bytes_of(data));
      const Prediction prediction = predict(arch, located, cpu);
      if (!cpu.step(Arch::pointer_to({located.address, located.mode}))) continue;
      ++compared;
      const std::string mistake = compare(arch, located, prediction, cpu, sp);
      if (!mistake.empty())
        mistakes.push_back(disassembler.text_of(binary.code_at(located.address), located) + ": " +
                           mistake);
    }
  }
  EXPECT_GT(compared, 500);
  EXPECT_THAT(mistakes, testing::IsEmpty());
}

}  // namespace
}  // namespace unspool::test
