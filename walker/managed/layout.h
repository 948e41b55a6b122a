// A language runtime's frames, as data. docs/runtimes.md describes the text.
#pragma once

#include <llvm/Support/GlobPattern.h>

#include "base/file.h"
#include "walker/managed/expression.h"
#include "walker/stack.h"

namespace unspool {

// Indices into Layout::types. The first whose condition holds is taken.
using FrameTypes = std::vector<unsigned>;

struct FrameType {
  FrameKind kind = FrameKind::native;
  std::optional<ExpressionId> when{}, method{}, bytecode_offset{}, name{}, name_length{};
  std::optional<ExpressionId> link{}, return_address{}, stack{};
  FrameTypes callers{};  // with none, the return address decides
};

struct Layout {
  // One way for code to be in a class.
  struct CodeTest {
    enum class Kind : uint8_t { anonymous, function, module, undescribed };
    unsigned code_class;
    Kind kind;
    std::optional<llvm::GlobPattern> pattern{};
    uint64_t size = 0;
  };

  // Where the walk of native frames hands over.
  struct Entrance {
    FrameTypes types{};
    std::optional<ExpressionId> when{}, at{};
  };

  std::string detect;  // a symbol that only this runtime defines
  std::vector<CodeTest> code_tests;
  std::vector<Entrance> entrances;
  std::vector<FrameType> types;
  Expressions expressions;
  std::shared_ptr<const void> text;  // which the patterns point into
};

// An error gives the line and the cause.
Layout parse_layout(const File& file);

// The name of a shipped layout, or else a path.
Layout load_layout(const std::string& name);

// The shipped layouts that have a `detect` line.
const std::vector<Layout>& detectable_layouts();

}  // namespace unspool
