// Before Go 1.21, systemstack and asmcgocall have no frame, so the frame pointer is still their
// caller's. The return address is as far below it as that caller's frame is deep. This tries each
// word in turn, and takes the first that is a call of the function from a frame of just that depth.
#include "walker/walk/goroutine.h"

#include "arch/process.h"

namespace unspool {

// The call may be of a variant that jumps here, such as morestack_noctxt.
bool calls_go_function(const Arch& arch, Site& caller, const Site& site) {
  if (!caller.go) return false;
  const Address callee = caller.callee(arch);
  if (callee == site.place.function_start) return true;
  const auto called = find_go_instruction(caller.module->binary(arch)->sources(), callee);
  return called && called->function.starts_with(site.go->function);
}

bool is_switch_from(const Arch& arch, const Site& site, Site& caller, Site* outer, int64_t offset) {
  if (!caller.go) return false;
  // A function calls for more stack before it has a frame, so the pointer is still its caller's.
  int64_t depth = caller.go->depth;
  if (depth == 0 && outer != nullptr && outer->go) depth = arch.word_size + outer->go->depth;
  if (offset != arch.word_size - depth) return false;
  // An earlier call from another function may have left its address in this one's frame.
  const bool is_stale = outer != nullptr && outer->go && outer->callee(arch) != 0 &&
                        !calls_go_function(arch, *outer, caller);
  return !is_stale && calls_go_function(arch, caller, site);
}

bool step_to_goroutine(StackCursor& cursor, const Site& site) {
  constexpr int64_t kDeepestFrame = 1024;
  const Arch& arch = cursor.arch;
  const std::optional<uint64_t> pointer = cursor.frame_pointer();
  if (!pointer || arch.link_register || !process_abi(arch).go_keeps_frame_pointer ||
      !site.go->switches_stacks || site.go->depth != 0)
    return false;
  const auto site_at = [&](uint64_t slot) {
    return cursor.site_at(cursor.memory.read(slot, arch.word_size).value_or(0), true);
  };
  for (int64_t offset = 0; offset > -kDeepestFrame; offset -= arch.word_size) {
    const uint64_t slot = *pointer + offset - arch.word_size;
    Site* caller = site_at(slot);
    if (caller == nullptr || !caller->go) continue;
    Site* outer = site_at(slot + arch.word_size + caller->go->depth);
    if (!is_switch_from(arch, site, *caller, outer, offset)) continue;
    cursor.step_to_caller(*cursor.memory.read(slot, arch.word_size), *pointer + offset);
    return true;
  }
  return false;
}

}  // namespace unspool
