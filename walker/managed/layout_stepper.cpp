// Interprets a layout. Its expressions are evaluated against the cursor's registers and memory, and
// remembered for an epoch, which lasts until the frame or its method changes.
#include "walker/managed/layout_stepper.h"

namespace unspool {

std::optional<LayoutStepper> LayoutStepper::find(const Layout* chosen, const AddressSpace& space,
                                                 const Arch& arch) {
  for (const Layout& layout : chosen != nullptr ? std::span(chosen, 1) : detectable_layouts()) {
    if (layout.detect.empty() || space.find_symbol(arch, layout.detect))
      return LayoutStepper(layout);
  }
  return std::nullopt;
}

uint32_t LayoutStepper::classes_of(Site& site, const Arch& arch) const {
  using Kind = Layout::CodeTest::Kind;
  if (site.classified_by == layout_) return site.code_classes;
  Module& module = *site.module;
  const auto passes = [&](const Layout::CodeTest& test) {
    switch (test.kind) {
      case Kind::anonymous: return module.is_anonymous();
      case Kind::function: return test.pattern->match(site.place.function);
      case Kind::module: return test.pattern->match(module.path());
      case Kind::undescribed: break;
    }
    return site.place.address && module.undescribed_size(site.row_address) > test.size &&
           (layout_->detect.empty() || module.find_symbol(arch, layout_->detect));
  };
  uint32_t classes = 0;
  for (const Layout::CodeTest& test : layout_->code_tests) {
    if (passes(test)) classes |= 1U << test.code_class;
  }
  site.classified_by = layout_;
  return site.code_classes = classes;
}

LayoutStepper::Value LayoutStepper::variable(int64_t which, const StackCursor& cursor) const {
  switch (which) {
    case Expression::pc: return cursor.has_pc ? Value(cursor.regs.pc) : std::nullopt;
    case Expression::sp: return cursor.sp();
    case Expression::fp: return cursor.frame_pointer();
    case Expression::word: return cursor.arch.word_size;
    case Expression::interrupted: return cursor.regs.after_call == 0;
    default: return method_;
  }
}

LayoutStepper::Value LayoutStepper::symbol(const Expression& expression,
                                           const StackCursor& cursor) const {
  const auto found =
      cursor.space.find_symbol(cursor.arch, layout_->expressions.names()[expression.number]);
  if (!found) return std::nullopt;
  if (expression.kind == Expression::Kind::symbol_address) return found->address + found->bias;
  // A constant of zero may have been left to .bss.
  const Bytes bytes = found->module->elf(cursor.arch)->bytes_at(found->address);
  return bytes.size() < sizeof(int32_t) ? 0 : ByteReader(bytes).read<int32_t>();
}

LayoutStepper::Value LayoutStepper::evaluate(std::optional<ExpressionId> id, StackCursor& cursor) {
  if (!id) return std::nullopt;
  Remembered& known = values_[*id];
  if (known.until < epoch_) {
    const Expression& expression = layout_->expressions[*id];
    known = {expression.is_constant ? UINT64_MAX : epoch_, compute(expression, cursor)};
  }
  return known.value;
}

LayoutStepper::Value LayoutStepper::compute(const Expression& expression, StackCursor& cursor) {
  using Kind = Expression::Kind;
  const auto [first, second, third] = expression.operands;
  switch (expression.kind) {
    case Kind::number: return expression.number;
    case Kind::variable: return variable(expression.number, cursor);
    case Kind::symbol_value:
    case Kind::symbol_address: return symbol(expression, cursor);
    case Kind::machine_register: {
      const std::string& name = layout_->expressions.names()[expression.number];
      return cursor.get(cursor.arch.find_register(name).value_or(kNoRegister));
    }
    case Kind::both: return holds(first, cursor) && holds(second, cursor);
    case Kind::either: return holds(first, cursor) || holds(second, cursor);
    case Kind::choice: return evaluate(holds(first, cursor) ? second : third, cursor);
    default: break;
  }
  const Value operand = evaluate(first, cursor);
  if (!operand) return std::nullopt;
  if (expression.kind == Kind::is_executable) return cursor.is_code(*operand);
  if (expression.kind == Kind::load)
    return cursor.read(*operand,
                       expression.number != 0 ? expression.number : cursor.arch.word_size);
  if (expression.kind == Kind::in_class) {
    const uint64_t address = *operand & cursor.regs.pc_mask;
    Site* site = cursor.site_at(address, address != cursor.regs.pc || cursor.regs.after_call != 0);
    return site != nullptr && (classes_of(*site, cursor.arch) >> expression.number & 1) != 0;
  }
  const Value right = evaluate(second, cursor);
  return right ? expression.apply(*operand, *right) : std::nullopt;
}

const Layout::Entrance* LayoutStepper::entrance(StackCursor& cursor) {
  method_.reset();
  ++epoch_;
  for (const Layout::Entrance& each : layout_->entrances) {
    if (holds(each.when, cursor) && (!each.at || holds(each.at, cursor))) return &each;
  }
  return nullptr;
}

const FrameTypes& LayoutStepper::enter(const Layout::Entrance& entrance, StackCursor& cursor) {
  if (const Value frame = evaluate(entrance.at, cursor))
    cursor.set(cursor.arch.frame_record.pointer, *frame);
  return entrance.types;
}

const FrameType* LayoutStepper::identify(const FrameTypes& types, StackCursor& cursor) {
  method_.reset();
  ++epoch_;
  for (const unsigned index : types) {
    const FrameType& type = layout_->types[index];
    if (!type.when || holds(type.when, cursor)) return &type;
  }
  return nullptr;
}

void LayoutStepper::describe(const FrameType& type, StackCursor& cursor, Frame& frame) {
  constexpr int64_t kLongestName = 4096;
  frame.kind = type.kind;
  method_ = evaluate(type.method, cursor);
  ++epoch_;
  if (method_.value_or(0) != 0) frame.managed_method = method_;
  if (const Value offset = evaluate(type.bytecode_offset, cursor);
      std::in_range<uint32_t>(offset.value_or(-1)))
    frame.bytecode_offset = offset;
  const Value name = evaluate(type.name, cursor);
  if (!name) return;
  const int64_t length =
      std::clamp<int64_t>(evaluate(type.name_length, cursor).value_or(0), 0, kLongestName);
  frame.managed_name = type.name_length ? as_text(cursor.memory.bytes_at(*name)).substr(0, length)
                                        : cursor.memory.string_at(*name);
}

uwt_status LayoutStepper::step(const FrameType& type, StackCursor& cursor, Frame& frame) {
  describe(type, cursor, frame);
  const Value link = evaluate(type.link, cursor);
  if (link == 0 && !type.callers.empty()) return UWT_ROOT;
  const Value pc = evaluate(type.return_address, cursor);
  if (!link || (type.return_address && !pc)) return cursor.failure(UWT_REGISTER_UNKNOWN);
  if (pc && !cursor.is_code(*pc)) return UWT_CORRUPT_STACK;
  const uint64_t above_record =
      cursor.frame_pointer().value_or(0) + cursor.arch.frame_record.end * cursor.arch.word_size;
  cursor.step_to(pc, evaluate(type.stack, cursor).value_or(above_record), *link);
  return UWT_OK;
}

}  // namespace unspool
