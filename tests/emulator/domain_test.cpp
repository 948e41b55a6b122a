// The abstract domain: what code does to a state, and the laws that the fixed point relies on.
#include <fmt/ranges.h>

#include <random>

#include "emulator/decode/decoder.h"
#include "emulator/domain/rules.h"
#include "emulator/domain/transfer.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using Kind = Value::Kind;

std::string text_of(const Arch& arch, Value value) {
  const std::string offset = value.offset() == 0 ? "" : fmt::format("{:+}", value.offset());
  switch (value.kind()) {
    case Kind::overwritten: return "data";
    case Kind::lost: return "lost";
    case Kind::stack: return "cfa" + offset;
    case Kind::dynamic: return "dynamic" + offset;
    case Kind::foreign: return "foreign" + offset;
    case Kind::signed_return_address: return "signed(ra)";
    case Kind::constant: return std::to_string(value.offset());
    case Kind::index: return fmt::format("index({})", IndexRange::of(value).count);
    case Kind::entry:
      return (value.id() == kPc ? "ra" : fmt::format("entry({})", arch.name_of(value.id()))) +
             offset;
    default: return "other";
  }
}

// Runs `code` from the entry state, and gives what differs from that state afterwards.
std::string changes_by(const std::string& arch_name, const std::string& code) {
  const Binary binary(map_file(assemble(target(arch_name), "from: " + code + "\nto: nop")));
  const Arch& arch = binary.arch();
  const Image image(binary);
  Decoder decoder(arch, {});
  TransferFunctions transfer(image);
  const State entry = State::at_entry(arch);
  State state = entry;
  uint32_t name = 0;
  for (Cursor cursor(decoder, binary, {address_of(binary, "from")});
       cursor.position().address < address_of(binary, "to");)
    transfer.execute(cursor.next(), name++, state);

  std::vector<std::string> changes;
  for (const Register reg : arch.all()) {
    if (state[reg] != entry[reg])
      changes.push_back(fmt::format("{}={}", arch.name_of(reg), text_of(arch, state[reg])));
  }
  std::vector<Slot> slots(entry.slots().begin(), entry.slots().end());
  for (const Slot& slot : state.slots()) {
    if (std::ranges::count(slots, slot.address, &Slot::address) == 0) slots.push_back(slot);
  }
  for (const Slot& slot : slots) {
    const Value now = state.load(slot.address);
    if (now != entry.load(slot.address))
      changes.push_back(fmt::format("[{}]={}", text_of(arch, slot.address), text_of(arch, now)));
  }
  return fmt::format("{}", fmt::join(changes, " "));
}

TEST(Transfer, APushSavesARegisterAndAPopBringsItBack) {
  EXPECT_EQ(changes_by("x86_64", "push %rbx; xor %ebx, %ebx"),
            "rsp=cfa-16 rbx=0 [cfa-16]=entry(rbx)");
  EXPECT_EQ(changes_by("x86_64", "push %rbx; imul %rdi, %rbx; pop %rbx"), "[cfa-16]=entry(rbx)");
}

TEST(Transfer, AnAlignedStackPointerGetsABaseOfItsOwn) {
  EXPECT_EQ(changes_by("x86_64", "mov %rsp, %rbp; and $-32, %rsp; push %rbx"),
            "rsp=dynamic-8 rbp=cfa-8 [dynamic-8]=entry(rbx)");
}

TEST(Transfer, AStackPointerFromMemoryIsForeign) {
  EXPECT_EQ(changes_by("x86_64", "mov (%rdi), %rsp; sub $16, %rsp"), "rsp=foreign-16");
}

TEST(Transfer, AStoreToPartOfASlotDestroysIt) {
  EXPECT_EQ(changes_by("x86_64", "movb %al, 7(%rsp)"), "[cfa-8]=data");
  EXPECT_EQ(changes_by("x86_64", "movb %al, 8(%rsp); movb %al, -1(%rsp)"), "");
}

TEST(Transfer, ALargeFrameGoesThroughAConstant) {
  EXPECT_EQ(changes_by("aarch64", "mov x12, #4144; sub sp, sp, x12; stp x29, x30, [sp]"),
            "sp=cfa-4144 x12=4144 [cfa-4144]=entry(x29) [cfa-4136]=ra");
  EXPECT_EQ(changes_by("riscv64", "lui t0, 2; sub sp, sp, t0"), "sp=cfa-8192 t0=8192");
}

TEST(Transfer, SigningIsUndoneByAuthenticating) {
  EXPECT_EQ(changes_by("aarch64", "hint #25"), "x30=signed(ra)");
  EXPECT_EQ(changes_by("aarch64", "hint #25; hint #29"), "");
}

TEST(Transfer, AMaskBoundsAnIndex) {
  EXPECT_EQ(changes_by("riscv64", "andi a0, a0, 7"), "a0=index(8)");
}

// A few of each kind, so that equal and related values often meet.
std::vector<Value> sample_values() {
  std::vector<Value> values{Value(), Value::lost(), Value::return_address(true)};
  for (const int64_t offset : {-8, 0, 3, 9}) {
    for (const Kind kind : {Kind::stack, Kind::dynamic, Kind::merged, Kind::entry, Kind::address})
      values.emplace_back(kind, 0, offset);
    values.push_back(Value::constant(offset));
  }
  return values;
}

std::vector<Value> with_indices(std::vector<Value> values) {
  for (const uint32_t count : {4, 10})
    values.emplace_back(Kind::index, IndexRange{count, 0, true}.id(), 0);
  values.emplace_back(Kind::foreign, 0, 0);
  return values;
}

TEST(Join, IsIdempotentCommutativeAndAnUpperBound) {
  const std::vector<Value> values = with_indices(sample_values());
  for (const Value a : values) {
    EXPECT_EQ(join(a, a), a);
    for (const Value b : values) {
      const Value both = join(a, b);
      EXPECT_EQ(both, join(b, a));
      EXPECT_EQ(join(both, a), both);
      EXPECT_EQ(join(both, b), both);
    }
  }
}

// The order of edges may decide between `lost` and `overwritten`, but never makes a value exact.
TEST(Join, InAnyOrderIsExactOnlyIfAllAgree) {
  const std::vector<Value> values = sample_values();
  for (const Value a : values) {
    for (const Value b : values) {
      for (const Value c : values) {
        const Value all = join(join(a, b), c);
        EXPECT_TRUE(all.kind() <= Kind::lost || (a == b && b == c));
      }
    }
  }
}

State random_state(const Arch& arch, std::mt19937& random) {
  State state = State::at_entry(arch);
  constexpr int64_t kWords = 8;
  state.set(kSp, Value::cfa(-kWords * arch.word_size));
  for (int64_t word = 2; word <= kWords; ++word) {
    const Register reg = 1 + random() % (arch.general_count - 1);
    if (random() % 2 == 0 && state[reg].is_preserved()) {
      state.insert(Value::cfa(-word * arch.word_size), state[reg]);
      if (random() % 2 == 0) state.set(reg, Value());
    }
  }
  return state;
}

class Laws : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Laws, each_target(), target_name);

TEST_P(Laws, ARowDerivedFromAStateFitsIt) {
  const Arch& arch = GetParam().arch();
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    const State state = random_state(arch, random);
    const DerivedRow row = derive_row(arch, state, true);
    ASSERT_TRUE(row.is_complete());
    EXPECT_TRUE(row_fits(state, row.to_row(), arch.callee_saved));
    EXPECT_TRUE(
        row_fits(State::stated_by(arch, row.to_row()).value(), row.to_row(), arch.callee_saved));
  }
}

// This is what makes one verdict on a join hold for every path into it.
TEST_P(Laws, ARowThatFitsAJoinFitsBothStates) {
  const Arch& arch = GetParam().arch();
  std::mt19937 random(2);
  size_t complete = 0;
  for (int i = 0; i < 500; ++i) {
    const std::array states{random_state(arch, random), random_state(arch, random)};
    State both = states[0];
    both.join_with(states[1]);
    const DerivedRow row = derive_row(arch, both, true);
    if (!row.is_complete()) continue;
    ++complete;
    for (const State& state : states) {
      EXPECT_TRUE(row_fits(state, row.to_row(), arch.callee_saved));
      State again = both;
      again.join_with(state);
      EXPECT_TRUE(again == both);
    }
  }
  EXPECT_GT(complete, 100);
}

}  // namespace
}  // namespace unspool::test
