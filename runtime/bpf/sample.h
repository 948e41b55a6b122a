// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sends a stack to the host. One that stops short of the root is first handed over, with the
// registers and a copy of the stack, from which the host can finish the walk.
#pragma once

#include "runtime/bpf/workspace.h"

char uwt_license[] SEC("license") = "Dual MIT/GPL";

enum {
  // The end of a first thread's stack is known. That of any other is where pages cannot be read,
  // but nor can those of a large buffer that was never touched.
  LONGEST_COPY = 512 << 10,
  LONGEST_BLIND_COPY = 128 << 10,
  MOST_MISSING_PAGES = 17,
  LARGEST_STACK = 8 << 20,
  SHORT_COPY = 16 << 10,
  DEEPEST_SWITCH = 2 << 10,  // from a frame pointer down to the return address of a switch
  MOST_LINKS = 64,
  RED_ZONE = 128,
  FILLING = 2 << 20,  // bytes in a ring buffer
  QUIET_NANOSECONDS = 10 * 1000 * 1000,
};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4 << 20);
} stacks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 16 << 20);
} copies SEC(".maps");

// The verifier forgets what goes through map memory, so it need not follow each count.
struct copier {
  struct uwt_copy copy;
  uint64_t next_page;
  uint64_t missing_pages;  // in a row
  uint64_t may_miss;
  uint64_t first_sp;  // these two bound the first copy
  uint64_t first_end;
  uint64_t link;     // a frame pointer
  uint64_t image;    // of the last copy
  uint64_t repeats;  // how many before it were of that image too
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, uint32_t);
  __type(value, struct copier);
} copiers SEC(".maps");

static long copy_page(uint64_t index, struct copier* const* context) {
  struct copier* copier = *context;
  struct uwt_page* page = bpf_ringbuf_reserve(&copies, sizeof *page, 0);
  if (!page) return 1;
  page->copy = copier->copy;
  page->address = copier->next_page;
  copier->next_page += UWT_COPY_PAGE_SIZE;
  if (bpf_probe_read_user(page->bytes, sizeof page->bytes, (void*)page->address)) {
    bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
    return ++copier->missing_pages > copier->may_miss;
  }
  copier->missing_pages = 0;
  bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
  return 0;
}

UWT_INLINE void copy_pages(struct copier* copier, uint64_t begin, uint64_t end, uint64_t may_miss) {
  copier->next_page = begin & -(uint64_t)UWT_COPY_PAGE_SIZE;
  copier->missing_pages = 0;
  copier->may_miss = may_miss;
  const uint64_t pages = (end - copier->next_page + UWT_COPY_PAGE_SIZE - 1) / UWT_COPY_PAGE_SIZE;
  bpf_loop(pages, copy_page, &copier, 0);
}

UWT_INLINE bool is_readable(uint64_t address) {
  uint8_t byte;
  return bpf_probe_read_user(&byte, sizeof byte, (void*)address) == 0;
}

// Waking the reader takes an interrupt, which costs more than a whole walk, so it mostly uses a
// timer.
UWT_INLINE uint64_t wakeup_if_filling(void* ring) {
  return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > FILLING ? BPF_RB_FORCE_WAKEUP
                                                              : BPF_RB_NO_WAKEUP;
}

// It is also woken when it has something to learn: at the first copy for a while, and for a new
// process that lives long enough to be sampled twice.
UWT_INLINE uint64_t choose_wakeup(struct copier* copier, const struct uwt_workspace* work) {
  copier->repeats = copier->image == work->image.id ? copier->repeats + 1 : 0;
  copier->image = work->image.id;
  const bool is_news = work->stack.time - copier->copy.time > QUIET_NANOSECONDS ||
                       (work->is_stranger && copier->repeats == 1);
  return is_news ? BPF_RB_FORCE_WAKEUP : wakeup_if_filling(&copies);
}

UWT_INLINE bool read_unknown_process(struct uwt_workspace* work) {
  const struct uwt_process* native = (const void*)&uwt_config.native;
  UWT_OPAQUE(native);  // or the compiler would use the values that the loader replaces
  return uwt_config.native.word_size == 4 ? uwt_read_user_registers(work, native, 4)
                                          : uwt_read_user_registers(work, native, 8);
}

// Returns the end of the copy.
UWT_INLINE uint64_t copy_stack(struct copier* copier, uint64_t sp, uint64_t below, uint64_t top) {
  const bool is_blind = top - sp >= LARGEST_STACK;
  uint64_t size = is_blind ? LONGEST_BLIND_COPY : top - sp + sizeof(uint64_t);
  if (size > LONGEST_COPY) size = LONGEST_COPY;
  copy_pages(copier, sp - below, sp + size, is_blind ? MOST_MISSING_PAGES : UINT32_MAX);
  return sp + size;
}

static long follow_frame_pointer(uint64_t index, struct copier* const* context) {
  struct copier* copier = *context;
  return copier->link - copier->first_sp >= copier->first_end - copier->first_sp ||
         bpf_probe_read_user(&copier->link, sizeof copier->link, (void*)copier->link);
}

// A wrong row may have led the walk astray well before it stopped, so the host should start afresh,
// and the copy begins at the first frame. If the walk got beyond that copy, another begins where it
// stopped. This is global, so that it is verified once.
__noinline int hand_over(void) {
  const uint32_t zero = 0;
  struct copier* copier = bpf_map_lookup_elem(&copiers, &zero);
  struct uwt_workspace* work = uwt_workspace();
  if (!copier || !work) return 0;
  if (work->stack.generation == 0 && !read_unknown_process(work)) return 0;
  const uint64_t top = work->image.stack_top;
  const uint64_t last_sp = work->regs.values[UWT_SP];
  const bool is_too_deep = work->stack.end == UWT_DEPTH_LIMIT;
  if (is_too_deep && top - last_sp - LONGEST_COPY < LARGEST_STACK) return 0;

  struct uwt_handover* handover = bpf_ringbuf_reserve(&copies, sizeof *handover, 0);
  if (!handover) return 0;
  const uint64_t wakeup = choose_wakeup(copier, work);
  copier->copy = (struct uwt_copy){work->stack.time, work->stack.tid, true};
  handover->copy = (struct uwt_copy){work->stack.time, work->stack.tid, false};
  handover->image = work->image.id;
  handover->is_stranger = work->is_stranger;
  handover->file_address = work->file_address;
  handover->regs = work->regs;
  __builtin_memcpy(handover->kernel_registers, work->kernel_registers,
                   sizeof work->kernel_registers);
  bpf_ringbuf_submit(handover, wakeup);

  const uint64_t sp = copier->first_sp = work->first_sp;
  copier->first_end = is_too_deep ? sp : copy_stack(copier, sp, RED_ZONE, top);
  const uint64_t size = copier->first_end - sp;
  const uint64_t useful = top - sp < size ? size : size / 2;  // the rest is for the frames to come
  if (last_sp - sp >= useful && is_readable(last_sp)) {
    copy_stack(copier, last_sp, DEEPEST_SWITCH, top);
    return 0;
  }

  // After a switch of stacks, as from a goroutine to C, frame pointers lead back to the other.
  copier->link = work->regs.values[UWT_FP];
  bpf_loop(MOST_LINKS, follow_frame_pointer, &copier, 0);
  if (copier->link - sp < size || !is_readable(copier->link)) return 0;
  // Before any step has shown it to be a frame pointer, it is mostly just a pointer into the heap.
  const bool is_frame = work->stack.depth > 1 || copier->link != work->regs.values[UWT_FP];
  const uint64_t reach = is_frame ? LONGEST_BLIND_COPY : SHORT_COPY;
  copy_pages(copier, copier->link - DEEPEST_SWITCH, copier->link + reach, 1);
  return 0;
}

UWT_INLINE void send_stack(struct uwt_workspace* work, void* context, bool adds_kernel_frames) {
  uint64_t size = uwt_stack_size(&work->stack);
  if (adds_kernel_frames) {
    const long added = bpf_get_stack(context, (uint8_t*)&work->stack + size,
                                     UWT_MAX_KERNEL_FRAMES * sizeof(uint64_t), 0);
    if (added > 0) size += added;
  }
  UWT_OPAQUE(size);
  if (size > sizeof work->stack ||
      bpf_ringbuf_output(&stacks, &work->stack, size, wakeup_if_filling(&stacks)))
    ++work->lost_samples;
}
