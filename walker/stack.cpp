#include "walker/stack.h"

#include "runtime/unspool.h"

namespace unspool {

std::string_view name_of(FrameKind kind) {
  constexpr std::array kNames{"native", "signal", "interpreted", "compiled", "boundary"};
  return kNames[std::to_underlying(kind)];
}

std::string_view name_of(Method method) {
  constexpr std::array kNames{"table", "repaired", "frame-pointer", "runtime"};
  return kNames[std::to_underlying(method)];
}

std::string_view name_of(uwt_status end) { return unspool_end_name(static_cast<unspool_end>(end)); }

}  // namespace unspool
