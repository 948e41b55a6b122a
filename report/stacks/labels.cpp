#include "report/stacks/labels.h"

#include "base/text.h"

namespace unspool {

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string label_of(const Frame& frame) {
  if (!frame.function().empty()) return printable(frame.function());
  if (frame.managed_method)
    return fmt::format("[{} {:#x}]", name_of(frame.kind), *frame.managed_method);
  if (frame.place == nullptr || frame.place->module.empty())
    return fmt::format("[{}]", frame.kind == FrameKind::native ? "unknown" : name_of(frame.kind));
  const std::string name = printable(file_name(frame.place->module));
  if (frame.place->function_start)
    return fmt::format("{}+{:#x}", name, *frame.place->function_start);
  return name.starts_with('[') ? name : fmt::format("[{}]", name);
}

std::string label_of(const InlinedCall& call) {
  return call.function.empty() ? "[inlined]" : printable(call.function);
}

bool is_labelled_by_place(const Frame& frame) {
  return frame.place != nullptr && frame.managed_name.empty() &&
         (frame.method != Method::runtime || !frame.place->function.empty());
}

std::string_view label_of_empty(const Stack& stack) {
  return stack.end == UWT_NO_USER_STATE ? "[kernel]" : "[unknown]";
}

}  // namespace unspool
