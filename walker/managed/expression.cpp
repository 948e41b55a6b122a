#include "walker/managed/expression.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>

#include "arch/arch.h"

namespace unspool {
namespace {

using Kind = Expression::Kind;
using Result = std::optional<int64_t>;

constexpr unsigned kMaxDepth = 64;
constexpr uint32_t kMaxSteps = 2000;

constexpr std::array<std::string_view, 6> kVariables{"pc",   "sp",          "fp",
                                                     "word", "interrupted", "method"};
constexpr std::array<std::pair<std::string_view, int>, 4> kLoads{
    {{"u8", 1}, {"u16", 2}, {"u32", 4}, {"u64", 8}}};

// Unsigned, so that it wraps.
template <class Operation>
Result wrapping(int64_t a, int64_t b) {
  return Operation()(static_cast<uint64_t>(a), static_cast<uint64_t>(b));
}

template <class Operation>
Result signed_test(int64_t a, int64_t b) {
  return Operation()(a, b) ? 1 : 0;
}

template <class Operation>
Result dividing(int64_t a, int64_t b) {
  return b > 0 ? Result(Operation()(a, b)) : std::nullopt;
}

struct Operator {
  std::string_view text;
  int precedence;
  Result (*apply)(int64_t, int64_t);
  Kind kind = Kind::binary;
};

// Longer ones first. Unlike C's, the bitwise ones bind tighter than comparisons.
constexpr std::array<Operator, 17> kOperators{{
    {"||", 1, nullptr, Kind::either},
    {"&&", 2, nullptr, Kind::both},
    {"==", 3, signed_test<std::equal_to<>>},
    {"!=", 3, signed_test<std::not_equal_to<>>},
    {"<=", 3, signed_test<std::less_equal<>>},
    {">=", 3, signed_test<std::greater_equal<>>},
    {"<<", 6, [](int64_t a, int64_t b) { return Result(static_cast<uint64_t>(a) << (b & 63)); }},
    {">>", 6, [](int64_t a, int64_t b) { return Result(a >> (b & 63)); }},
    {"<", 3, signed_test<std::less<>>},
    {">", 3, signed_test<std::greater<>>},
    {"|", 4, wrapping<std::bit_or<>>},
    {"&", 5, wrapping<std::bit_and<>>},
    {"+", 7, wrapping<std::plus<>>},
    {"-", 7, wrapping<std::minus<>>},
    {"*", 8, wrapping<std::multiplies<>>},
    {"/", 8, dividing<std::divides<>>},
    {"%", 8, dividing<std::modulus<>>},
}};

bool depends_on_frame(Kind kind) {
  return kind == Kind::machine_register || kind == Kind::load || kind == Kind::in_class ||
         kind == Kind::is_executable;
}

bool is_register(std::string_view name) {
  return std::ranges::any_of(all_archs(), [&](const Arch* arch) {
    return arch->find_register(name).value_or(kNoRegister) < arch->general_count;
  });
}

}  // namespace

bool is_predefined(std::string_view name) {
  return std::ranges::count(kVariables, name) > 0 || name == "executable" || is_register(name) ||
         std::ranges::count(kLoads | std::views::keys, name) > 0;
}

class Expressions::Parser {
 public:
  Parser(Expressions& owner, std::string_view text, const Names& names)
      : owner_(owner), rest_(text), names_(names) {}

  ExpressionId whole() {
    const ExpressionId result = choice();
    if (!rest_.ltrim().empty()) refuse("an operator");
    return result;
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    if (rest_.ltrim().empty()) fail("expected {} at the end of the line", wanted);
    fail("expected {} before \"{:.40}\"", wanted, std::string_view(rest_.ltrim()));
  }

  bool take(std::string_view text) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(text);
  }

  void expect(std::string_view text) {
    if (!take(text)) refuse(fmt::format("\"{}\"", text));
  }

  llvm::StringRef take_word() {
    const llvm::StringRef word =
        rest_.take_while([](char each) { return llvm::isAlnum(each) || each == '_'; });
    if (word.empty()) refuse("a number or a name");
    rest_ = rest_.drop_front(word.size());
    return word;
  }

  ExpressionId add(Kind kind, int64_t number, std::initializer_list<ExpressionId> operands = {},
                   decltype(Expression::apply) apply = nullptr) {
    Expression expression{.kind = kind, .number = number, .apply = apply};
    std::ranges::copy(operands, expression.operands.begin());
    expression.is_constant =
        kind == Kind::variable ? number == Expression::word : !depends_on_frame(kind);
    for (const ExpressionId operand : operands) {
      expression.steps += owner_[operand].steps;
      expression.is_constant &= owner_[operand].is_constant;
    }
    if (expression.steps > kMaxSteps) fail("the expression takes more than {} steps", kMaxSteps);
    owner_.all_.push_back(expression);
    return owner_.all_.size() - 1;
  }

  ExpressionId add_named(Kind kind, std::string_view name) {
    owner_.names_.emplace_back(name);
    return add(kind, static_cast<int64_t>(owner_.names_.size() - 1));
  }

  auto nest() {
    if (owner_.depth_ == kMaxDepth) fail("expressions nest more than {} deep", kMaxDepth);
    ++owner_.depth_;
    return llvm::make_scope_exit([this] { --owner_.depth_; });
  }

  ExpressionId choice() {
    const ExpressionId condition = binary(0);
    if (!take("?")) return condition;
    const auto nesting = nest();
    const ExpressionId if_true = enclosed(":");
    return add(Kind::choice, 0, {condition, if_true, choice()});
  }

  ExpressionId enclosed(std::string_view closer) {
    const ExpressionId inner = choice();
    expect(closer);
    return inner;
  }

  ExpressionId binary(int above) {
    for (ExpressionId left = unary();;) {
      const auto* next = std::ranges::find_if(
          kOperators, [&](const Operator& each) { return rest_.ltrim().starts_with(each.text); });
      if (next == kOperators.end() || next->precedence <= above) return left;
      take(next->text);
      left = add(next->kind, 0, {left, binary(next->precedence)}, next->apply);
    }
  }

  ExpressionId unary() {
    const auto nesting = nest();
    if (take("!"))
      return add(Kind::binary, 0, {unary(), add(Kind::number, 0)}, signed_test<std::equal_to<>>);
    if (take("-"))
      return add(Kind::binary, 0, {add(Kind::number, 0), unary()}, wrapping<std::minus<>>);
    if (take("(")) return enclosed(")");
    if (take("[")) return add(Kind::load, 0, {enclosed("]")});
    if (take("$")) return add_named(Kind::symbol_value, take_word());
    if (take("&")) return add_named(Kind::symbol_address, take_word());
    const llvm::StringRef word = take_word();
    if (!llvm::isDigit(word[0])) return named(word);
    uint64_t number = 0;
    llvm::StringRef digits = word;
    if (digits.getAsInteger(digits.consume_front_insensitive("0x") ? 16 : 10, number))
      fail("\"{}\" is not a number", word.str());
    return add(Kind::number, static_cast<int64_t>(number));
  }

  ExpressionId named(std::string_view name) {
    if (const auto* found = std::ranges::find(kVariables, name); found != kVariables.end())
      return add(Kind::variable, found - kVariables.begin());
    for (const auto& [prefix, size] : kLoads) {
      if (name != prefix) continue;
      expect("[");
      return add(Kind::load, size, {enclosed("]")});
    }
    const std::optional<unsigned> code_class = names_.code_class(name);
    if (code_class || name == "executable") {
      expect("(");
      return add(code_class ? Kind::in_class : Kind::is_executable, code_class.value_or(0),
                 {enclosed(")")});
    }
    if (is_register(name)) return add_named(Kind::machine_register, name);
    if (const std::optional<ExpressionId> defined = names_.definition(name)) return *defined;
    fail("unknown name \"{}\"; define it with `let` or `code`", name);
  }

  Expressions& owner_;
  llvm::StringRef rest_;
  const Names& names_;
};

ExpressionId Expressions::parse(std::string_view text, const Names& names) {
  return Parser(*this, text, names).whole();
}

}  // namespace unspool
