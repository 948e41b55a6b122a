#include <ucontext.h>

#include "arch/arch.h"
#include "self/ending.h"
#include "self/modules.h"
#include "self/sidecars.h"
#include "self/unspool_self.h"
#include "self/walk.h"

namespace unspool::self {
namespace {

uint64_t pc_mask() {
#ifdef __aarch64__
  // xpaclri clears the bits that hold a signature, and is a nop where there are none.
  register uint64_t bits __asm__("x30") = (uint64_t{1} << 55) - 1;
  __asm__("hint #7" : "+r"(bits));
  return bits;
#else
  return kThisArch.code_address_mask;
#endif
}

void start_at(uwt_registers& regs, uint64_t pc, bool after_call) {
  regs.pc_mask = pc_mask();
  regs.pc = pc & regs.pc_mask;
  regs.after_call = after_call;
  regs.vector_granules = 0;
}

void load_context(uwt_registers& regs, const void* ucontext, bool after_call) {
  unspool_registers from;
  unspool_registers_from_context(&from, ucontext);
  start_at(regs, from.pc, after_call);
  for (const Register reg : kThisArch.general())
    regs.values[reg] = from.values[kThisArch.dwarf_numbers[reg]];
  regs.valid = kThisArch.general().bits();
}

Walked walk_from(const void* ucontext, std::span<uint64_t> pcs, uintptr_t first_sp) {
  uwt_registers regs;
  load_context(regs, ucontext, first_sp != 0);
  if constexpr (kThisArch.granule_bytes != 0)
    regs.vector_granules = unspool_vector_bytes() / std::max<size_t>(kThisArch.granule_bytes, 1);
  return walk_with_care(regs, fault_address_in(ucontext), pcs, first_sp);
}

// The caller's other registers are wherever our own frames have put them.
[[gnu::noinline]] Walked walk_from_here(std::span<uint64_t> pcs, uintptr_t caller_sp) {
  ucontext_t context{};
  getcontext(&context);
  return walk_from(&context, pcs, caller_sp);
}

}  // namespace
}  // namespace unspool::self

using namespace unspool;
using namespace unspool::self;

[[gnu::noinline]] size_t unspool_backtrace(const void* ucontext, uint64_t* pcs, size_t capacity,
                                           unspool_end* end) {
  const uintptr_t caller_sp = address_of(__builtin_dwarf_cfa());
  uwt_registers regs;
  if (ucontext != nullptr) {
    load_context(regs, ucontext, false);
  } else {
    start_at(regs, address_of(__builtin_return_address(0)), true);
    regs.values[UWT_SP] = caller_sp;
    regs.valid = 1U << UWT_SP;
    if constexpr (!kThisArch.has_thumb) {  // whose frame records have no one layout
      regs.values[UWT_FP] =
          static_cast<uintptr_t*>(__builtin_frame_address(0))[kThisArch.frame_link];
      regs.valid |= 1U << UWT_FP;
    }
  }
  const std::span out(pcs, capacity);
  Walked walked = walk_quickly(regs, ucontext != nullptr ? fault_address_in(ucontext) : 0, out);
  if (walked.end == UWT_REGISTER_UNKNOWN)
    walked = ucontext != nullptr ? walk_from(ucontext, out, 0) : walk_from_here(out, caller_sp);
  if (end != nullptr)
    *end = walked.end == UWT_OK ? UNSPOOL_DEPTH_LIMIT : static_cast<unspool_end>(walked.end);
  return walked.depth;
}

bool unspool_locate(uint64_t pc, unspool_site* site) {
  dl_find_object object;
  if (pc != static_cast<uintptr_t>(pc) || !find_object(pc, object)) return false;
  const std::optional<Image> image = Image::read(object);
  if (!image || !find_path(object, site->path)) return false;
  site->address = static_cast<uintptr_t>(pc - image->bias_in(object));
  char* digit = site->build_id;
  for (const uint8_t byte : image->id.view()) {
    for (const int half : {byte >> 4, byte & 15}) *digit++ = "0123456789abcdef"[half];
  }
  *digit = '\0';
  return true;
}

bool unspool_use_sidecar(const char* path, const char** error) {
  const char* fault = nullptr;
  const uwt_table* table = give_sidecar(path, fault);
  if (table != nullptr) forget_builds_of(*table);
  if (table == nullptr && error != nullptr) *error = fault;
  return table != nullptr;
}
