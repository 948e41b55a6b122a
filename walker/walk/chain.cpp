// The kernel makes a chain by following frame pointers, whether or not the code keeps any. So the
// chain is cut at the first address that no call returns to. What is left is true, but lacks the
// caller of each function that had no frame.
#include "walker/walk/chain.h"

#include <linux/perf_event.h>

#include "walker/step/cursor.h"

namespace unspool {
namespace {

struct Link {
  uint64_t pc;
  bool after_call;
};

std::vector<Link> links_of(const Snapshot& snapshot) {
  std::vector<Link> links;
  for (ByteReader chain(snapshot.chain); !chain.done();)
    links.push_back({chain.u64(), !links.empty()});
  if (links.empty() && snapshot.thread.pc) links.push_back({*snapshot.thread.pc, false});
  // The processor lists the call instructions themselves.
  for (ByteReader calls(snapshot.open_calls); !calls.done();)
    links.push_back({calls.read<perf_branch_entry>().from, false});
  return links;
}

// A chain stops at the first function without a frame pointer, which in most threads is the C
// library's. So only the outermost function's own rule can show a root.
bool is_outermost(Site& site, const Arch& arch) {
  if (!site.place.address) return false;
  const Rule rule =
      site.module->table(arch)->compiled_rule(site.row_address, Tracking::frame_pointer);
  return rule.exists() ? rule.opcode->command == UWT_END : site.end_without_rule == UWT_ROOT;
}

}  // namespace

void follow_chain(const Snapshot& snapshot, Stack& stack) {
  const bool is_unwound = snapshot.chain_is_unwound;
  const std::vector<Link> links = links_of(snapshot);
  if (links.empty()) return;
  ThreadState thread = snapshot.thread;
  thread.pc = links[0].pc;
  StackCursor cursor(thread, *snapshot.space, {});
  const bool has_chain = !snapshot.chain.empty() || !snapshot.open_calls.empty();
  stack.end = has_chain ? UWT_STACK_TRUNCATED : UWT_NO_USER_STATE;
  stack.shortfall = has_chain ? Shortfall::chain_ended : Shortfall::no_chain;
  for (const Link& link : links) {
    const uint64_t pc = link.pc & cursor.regs.pc_mask;
    Site* site = cursor.site_at(pc, link.after_call);
    if (site != nullptr && link.after_call && !site->follows_call(cursor.arch)) {
      const bool is_planted_root = is_outermost(*site, cursor.arch) && site->go != nullptr;
      // An unwinder steps back from a return address into its call.
      if (!is_planted_root) site = is_unwound ? cursor.site_at(pc, false) : nullptr;
    }
    if (site == nullptr && !stack.frames.empty()) return;
    Frame& frame = stack.frames.emplace_back(site != nullptr ? site->frame(pc, {}) : Frame{pc});
    if (has_chain && !is_unwound) frame.method = Method::frame_pointer;
    if (site == nullptr) continue;
    if (site->trampoline != nullptr) frame.kind = FrameKind::signal;
    if (has_chain && is_outermost(*site, cursor.arch)) {
      stack.end = UWT_ROOT;
      stack.shortfall = Shortfall::unknown;
      return;
    }
  }
}

}  // namespace unspool
