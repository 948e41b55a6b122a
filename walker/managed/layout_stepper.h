// Steps over the managed frames of one process, as a layout describes them.
#pragma once

#include "walker/managed/layout.h"
#include "walker/step/cursor.h"

namespace unspool {

class LayoutStepper {
 public:
  // With `chosen`, or else with the shipped layout whose symbol the process has, if any.
  static std::optional<LayoutStepper> find(const Layout* chosen, const AddressSpace& space,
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

  // Layouts name the same few slots again and again, so each value is kept until something changes.
  struct Remembered {
    uint64_t until = 0;  // the last epoch in which it holds
    Value value;
  };

  explicit LayoutStepper(const Layout& layout)
      : layout_(&layout), values_(layout.expressions.size()) {}

  Value evaluate(std::optional<ExpressionId> id, StackCursor& cursor);
  Value compute(const Expression& expression, StackCursor& cursor);
  bool holds(std::optional<ExpressionId> id, StackCursor& cursor) {
    return evaluate(id, cursor).value_or(0) != 0;
  }
  Value variable(int64_t which, const StackCursor& cursor) const;
  Value symbol(const Expression& expression, const StackCursor& cursor) const;
  uint32_t classes_of(Site& site, const Arch& arch) const;
  void describe(const FrameType& type, StackCursor& cursor, Frame& frame);

  const Layout* layout_;
  std::vector<Remembered> values_;
  uint64_t epoch_ = 1;
  Value method_;
};

}  // namespace unspool
