// What the model knows of a number must hold for every number that it stands for.
#include "verifier/model/scalar.h"

#include <random>

#include "tests/support/tools.h"
#include "verifier/operations.h"

namespace unspool::model {
namespace {

struct Sample {
  uint64_t number;
  Scalar knowledge;
};

class Numbers : public testing::Test {
 protected:
  uint64_t number() {
    const uint64_t magnitude = random_() >> random_() % 64;
    return random_() % 4 == 0 ? -magnitude : magnitude;
  }

  Sample sample() {
    const uint64_t value = random_() % 4 == 0 ? random_() % 64 : number();
    const uint64_t unknown = random_() % 3 == 0 ? 0 : number();
    const uint64_t bound = number();
    Scalar knowledge{{value & ~unknown, unknown}, {}, {}};
    (bound < value ? knowledge.whole.u.min : knowledge.whole.u.max) = bound;
    return {value, knowledge.tighten()};
  }

  template <class Check>
  void for_many(std::initializer_list<unsigned> codes, Check check) {
    for (int round = 0; round < 4000 && !HasFailure(); ++round) {
      for (const unsigned code : codes) {
        check(known_kernels()[round % known_kernels().size()], code, random_() % 2 == 0, sample(),
              sample());
      }
    }
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_F(Numbers, ArithmeticCoversTheRealResult) {
  for_many(
      {BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_AND, BPF_OR, BPF_XOR, BPF_LSH, BPF_RSH, BPF_ARSH},
      [](const Kernel& kernel, unsigned operation, bool wide, Sample a, Sample b) {
        const uint64_t real = wide ? compute(operation, a.number, b.number)
                                   : compute<uint32_t>(operation, a.number, b.number);
        EXPECT_TRUE(calculate(kernel, operation, wide, a.knowledge, b.knowledge)
                        .contains(Scalar::constant(real)))
            << operation << ' ' << wide << ' ' << a.number << ' ' << b.number;
      });
}

TEST_F(Numbers, BranchesNeverRuleOutWhatReallyHappens) {
  for_many({BPF_JEQ, BPF_JNE, BPF_JSET, BPF_JGT, BPF_JGE, BPF_JLT, BPF_JLE, BPF_JSGT, BPF_JSGE,
            BPF_JSLT, BPF_JSLE},
           [](const Kernel& kernel, unsigned condition, bool wide, Sample a, Sample b) {
             const bool real = wide ? holds(condition, a.number, b.number)
                                    : holds<uint32_t>(condition, a.number, b.number);
             EXPECT_NE(decide(kernel, {condition, wide}, a.knowledge, b.knowledge), !real);
             assume(kernel, {condition, wide}, real, a.knowledge, b.knowledge);
             EXPECT_TRUE(a.knowledge.contains(Scalar::constant(a.number)));
             EXPECT_TRUE(b.knowledge.contains(Scalar::constant(b.number)));
           });
}

}  // namespace
}  // namespace unspool::model
