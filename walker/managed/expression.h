// The expressions of a runtime layout: C's integer operators, loads, and facts about a frame.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/parallel.h"

namespace unspool {

using ExpressionId = uint32_t;

struct Expression {
  enum class Kind : uint8_t {
    number,
    variable,
    machine_register,  // `number` indexes the layout's names
    symbol_value,      // the 32-bit number stored at a symbol
    symbol_address,
    load,  // `number` bytes, or a word if that is zero
    in_class,
    is_executable,
    binary,
    both,
    either,
    choice,
  };
  enum Variable : uint8_t { pc, sp, fp, word, interrupted, method };

  Kind kind;
  int64_t number = 0;
  std::array<ExpressionId, 3> operands{};
  std::optional<int64_t> (*apply)(int64_t, int64_t) = nullptr;
  uint32_t steps = 1;        // that evaluating it may take
  bool is_constant = false;  // within one process
};

// Every expression of one layout. An expression's operands come before it.
class Expressions {
 public:
  // What a layout's own name stands for: the result of a `let`, or the number of a class of code.
  struct Names {
    FunctionRef<std::optional<ExpressionId>(std::string_view)> definition;
    FunctionRef<std::optional<unsigned>(std::string_view)> code_class;
  };
  ExpressionId parse(std::string_view text, const Names& names);

  const Expression& operator[](ExpressionId id) const { return all_[id]; }

  size_t size() const { return all_.size(); }

  // Of the symbols and registers that the expressions use.
  const std::vector<std::string>& names() const { return names_; }

 private:
  class Parser;
  std::vector<Expression> all_;
  std::vector<std::string> names_;
  unsigned depth_ = 0;
};

// Whether `name` has a meaning in every layout.
bool is_predefined(std::string_view name);

}  // namespace unspool
