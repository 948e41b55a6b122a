// libgcc resumes a handler by returning to it. It overwrites its own saved registers and return
// address with those of the handler's frame, and only last moves SP there. A sample in between
// finds the handler's return address, but too low on the stack.
//
// The slot that it was copied from is still above. It holds the same address, or by the very end,
// that of a landing pad in the same function.
#include "walker/step/throw.h"

namespace unspool {
namespace {

// The Itanium C++ ABI fixes the names of the functions that can resume a handler.
bool resumes_handlers(const Site& site) {
  const std::string_view name = site.place.function;
  return name.starts_with("_Unwind_R") || name.starts_with("_Unwind_ForcedUnwind");
}

bool is_true_caller(const Arch& arch, Site& caller, const Site& left) {
  const Address callee = caller.callee(arch);
  // A function that cleans up may be on the stack again, higher up. One that throws is not.
  if (callee == 0) return left.place.function == "_Unwind_Resume";
  const uint64_t offset = caller.offset + (callee - *caller.place.address);
  return resumes_handlers(caller.module->site(arch, offset, false));
}

}  // namespace

bool has_taken_handlers_place(const Arch& arch, const Site& left, Site* caller) {
  return resumes_handlers(left) && caller != nullptr && caller->entry &&
         !is_true_caller(arch, *caller, left);
}

void follow_throw(StackCursor& cursor, const Site& left) {
  constexpr uint64_t kFurthest = 1 << 20;
  const Arch& arch = cursor.arch;
  // Elsewhere, the slot of a return address does not say where its frame ends.
  if (arch.link_register || !resumes_handlers(left)) return;
  Site* caller = cursor.site_at(cursor.regs.pc, true);
  if (!has_taken_handlers_place(arch, left, caller)) return;

  const uint64_t start = cursor.regs.pc - (*caller->place.address - *caller->entry);
  for (uint64_t slot = cursor.sp(); slot - cursor.sp() < kFurthest; slot += arch.word_size) {
    const std::optional<uint64_t> word = cursor.memory.read(slot, arch.word_size);
    if (!word) return;
    const Site* site = *word - start < kFurthest ? cursor.site_at(*word, true) : nullptr;
    if (site != nullptr && site->module == caller->module && site->entry == caller->entry)
      return cursor.set(kSp, slot + arch.word_size);
  }
}

}  // namespace unspool
