// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the eBPF unwinder and its loader share. docs/ebpf.md explains how to load it.
#pragma once

// The kernel spells these three otherwise than the compiler's own headers, which would clash.
#ifdef __VMLINUX_H__
#define int64_t uwt_int64_t
#define uint64_t uwt_uint64_t
#define wchar_t uwt_wchar_t
#endif

#include "runtime/lookup.h"
#include "runtime/registers.h"

#ifndef UWT_MAX_FRAMES
#define UWT_MAX_FRAMES 1024  // a power of two
#endif
#ifndef UWT_CACHE_BITS
#define UWT_CACHE_BITS 13
#endif
#ifndef UWT_WINDOW_SIZE
#define UWT_WINDOW_SIZE 4096  // a power of two, and no larger than a page
#endif

enum {
  UWT_MAPPING_BITS = 13,
  UWT_MAX_MAPPINGS = 1 << UWT_MAPPING_BITS,
  UWT_MAX_KERNEL_REGISTERS = 64,
  UWT_MAX_KERNEL_FRAMES = 127,
  UWT_COPY_PAGE_SIZE = 4096,
  // A flag of an opcode in the arena, never in a file. The loader vouches for the rule, so a null
  // return address that it finds is the root.
  UWT_CONFIRMED = 128,
  // The arena goes on this far past `arena_limit`, for the longest read from one offset.
  UWT_ARENA_SLACK = (8 << UWT_MAX_PAGE_SHIFT) + 64,
};

// A key of `processes`. If the loader gives this one a record, it serves strangers: processes that
// have none of their own. Its mappings are at file addresses. The low half of one is an offset into
// a file, and the high half is a hash of that file's inode, which a uwt_handover tells.
#define UWT_STRANGERS UINT32_MAX
#define UWT_FIRST_FILE_ADDRESS (UINT64_C(1) << 63)

// One span of one table, where a process has it. Lists of these lie in the arena, by address.
struct uwt_mapping {
  uint64_t start;
  uint64_t size;
  uint64_t span_start;  // the run-time address of the span, at or before `start`
  struct uwt_view view;
};

// The value of the `processes` map, whose key is the process id. All that differs between
// architectures is in here, so one program serves them all, and 32-bit processes too.
struct uwt_process {
  // Turns a return address into a code address. A 64-bit walk widens it to cover the stack pointer.
  uint64_t pc_mask;
  // Cached rules belong to a generation. Use a new one, never zero, for each new list of mappings.
  uint32_t generation;
  uint32_t mappings;  // an offset into the arena
  uint32_t mapping_count;
  uint8_t word_size;
  uint8_t register_count;
  // The kernel's struct pt_regs, and the byte offset of each register in it.
  uint16_t kernel_registers_size;
  uint16_t pc_offset;
  uint16_t register_offsets[UWT_REGISTERS];
  uint16_t vector_granules;  // as in struct uwt_registers; on arm64 the walk asks the kernel
  uint64_t image;            // unless zero, the record holds only while uwt_image.id is this
};

// The read-only data of the program, set before it is loaded.
struct uwt_config {
  uint64_t arena_limit;
  uint64_t page_size;         // needed only for strangers
  uint64_t namespace_inode;   // of the PID namespace that numbers processes, or zero for the first
  struct uwt_process native;  // where to find the registers of a process that has no record
};

// The program that a process is running.
struct uwt_image {
  uint64_t id;         // never zero, and another after each exec
  uint64_t stack_top;  // of its first thread
};

// A record in the `stacks` ring buffer. After `depth` frames of the user's come those of the
// kernel, innermost first, and the record is cut off after them.
struct uwt_stack {
  uint64_t time;
  uint32_t tid;
  uint32_t pid;
  uint32_t generation;
  uint16_t depth;
  uint16_t end;  // enum uwt_status
  uint64_t pcs[UWT_MAX_FRAMES + UWT_MAX_KERNEL_FRAMES];
};

// A walk that does not reach the root is handed over in the `copies` ring buffer, before its stack
// is sent: as one uwt_handover, and then pages of the stack. Both begin with this.
struct uwt_copy {
  uint64_t time;  // these two are the stack's
  uint32_t tid;
  uint32_t is_page;
};

struct uwt_handover {
  struct uwt_copy copy;
  uint64_t image;
  uint64_t is_stranger;
  uint64_t file_address;      // that a stranger's walk looked up last, or zero
  struct uwt_registers regs;  // of the last frame, or at the depth limit of the next
  uint64_t kernel_registers[UWT_MAX_KERNEL_REGISTERS];  // of the first, as struct pt_regs
};

struct uwt_page {
  struct uwt_copy copy;
  uint64_t address;
  uint8_t bytes[UWT_COPY_PAGE_SIZE];
};

// The rule for a return address.
struct uwt_cached_rule {
  uint64_t key;    // the address, mixed with the generation
  uint32_t moves;  // the offset of its table's moves
  uint32_t unused;
  struct uwt_opcode opcode;
};

// The value of the `workspaces` map, whose key is the CPU. It is too large for a per-CPU map.
struct uwt_workspace {
  struct uwt_registers regs;
  uint64_t salt;  // what turns `regs.pc` into a key of the cache
  uint64_t generation_salt;
  uint64_t lost_samples;  // that found the ring buffer full
  uint64_t turns;         // odd while a sample is being taken
  uint64_t is_held;       // between uwt_user_stack() and uwt_release_stack()
  struct uwt_image image;
  uint64_t first_sp;
  uint32_t generation;
  uint32_t mappings;
  uint32_t mapping_count;
  uint32_t search_first;
  uint32_t search_count;
  struct uwt_mapping mapping;  // the last one used
  uint64_t window_start;
  uint64_t word;
  uint64_t is_stranger;
  uint64_t file_address;  // the last that was looked up
  uint64_t file_shift;    // from the process's addresses to those of its list
  uint32_t moves;         // the offset of the list that is being run
  uint32_t move_status;

  struct uwt_pending pending;
  uint64_t kernel_registers[UWT_MAX_KERNEL_REGISTERS];
  uint64_t window[UWT_WINDOW_SIZE / 8];
  struct uwt_stack stack;
  struct uwt_cached_rule cache[1 << UWT_CACHE_BITS];
};
