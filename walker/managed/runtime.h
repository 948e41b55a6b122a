// A layout, at work in one process.
#pragma once

#include "walker/cursor.h"
#include "walker/managed/layout.h"

namespace unspool {

class Runtime {
 public:
  // With `chosen`, or else with the shipped layout whose symbol the process has, if any.
  static std::optional<Runtime> find(const Layout* chosen, const AddressSpace& space,
                                     const Arch& arch);

  // Null while the cursor is at a native frame.
  const Layout::Entrance* entrance(StackCursor& cursor);

  // Moves the cursor to the first managed frame, and returns what that may be.
  const FrameTypes& enter(const Layout::Entrance& entrance, StackCursor& cursor);

  // Null if the frame at the cursor is of none of these types.
  const FrameType* identify(const FrameTypes& types, StackCursor& cursor);

  // Fills in `frame`, and moves the cursor to its caller.
  uwt_status step(const FrameType& type, StackCursor& cursor, Frame& frame);

 private:
  using Value = std::optional<int64_t>;  // nothing if a load, a symbol or a register is missing

  explicit Runtime(const Layout& layout)
      : layout_(&layout), symbols_(layout.expressions.names().size()) {}

  Value evaluate(std::optional<ExpressionId> id, StackCursor& cursor);
  bool holds(std::optional<ExpressionId> id, StackCursor& cursor) {
    return evaluate(id, cursor).value_or(0) != 0;
  }
  Value variable(int64_t which, const StackCursor& cursor) const;
  Value symbol(const Expression& expression, const StackCursor& cursor);
  uint32_t classes_of(Site& site, const Arch& arch) const;
  void describe(const FrameType& type, StackCursor& cursor, Frame& frame);

  const Layout* layout_;
  std::vector<std::optional<Value>> symbols_;
  Value method_;
};

}  // namespace unspool
