// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From an address of the current process to a place in a file, by the kernel's own tree of
// mappings.
//
// bpf_find_vma() gives up while the process holds its lock, which a short one does for much of its
// life. So this reads the maple tree without the lock. That cannot fault, and what it arrives at is
// believed only if it is a mapping of this process that holds the address.
#pragma once

#include "runtime/bpf/task.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct maple_tree___uwt {
  void* ma_root;
};
struct mm_struct___uwt_tree {
  struct maple_tree___uwt mm_mt;
};
struct super_block___uwt {
  unsigned s_dev;
};
struct inode___uwt {
  struct super_block___uwt* i_sb;
  unsigned long i_ino;
  long long i_size;
  unsigned i_generation;
};
struct file___uwt {
  struct inode___uwt* f_inode;
};
struct vm_area_struct___uwt {
  unsigned long vm_start;
  unsigned long vm_end;
  struct mm_struct___uwt* vm_mm;
  unsigned long vm_pgoff;
  struct file___uwt* vm_file;
};
#pragma clang attribute pop

// A pointer to a node has its type in its low byte. In a 64-bit kernel the node is a parent, the
// last address of each child but the last, and the children.
enum { UWT_MAPLE_LEAF = 1, UWT_MAPLE_WITH_GAPS = 3, UWT_MAPLE_LEVELS = 6 };

UWT_INLINE unsigned uwt_maple_type(uint64_t node) { return node >> 3 & 15; }

// These two are global, so that each is verified once.
__noinline uint64_t uwt_maple_child(uint64_t node, uint64_t address) {
  enum { MOST_PIVOTS = 15, PIVOTS_BESIDE_GAPS = 9 };
  const uint64_t count =
      uwt_maple_type(node) == UWT_MAPLE_WITH_GAPS ? PIVOTS_BESIDE_GAPS : MOST_PIVOTS;
  const uint64_t* first = (const uint64_t*)(node & ~(uint64_t)255) + 1;
  uint64_t index = 0;
#pragma nounroll
  for (; index < count; ++index) {
    // Older kernels leave a zero for the last child of a node that is not full.
    const uint64_t last = uwt_kernel_word(first + index);
    if (last >= address || (last == 0 && index > 0)) break;
  }
  return uwt_kernel_word(first + count + index);
}

// As UWT_STRANGERS describes, or zero.
__noinline uint64_t uwt_file_address(uint64_t address) {
  if (uwt_config.native.word_size != 8) return 0;
  const struct task_struct___uwt* task = (void*)bpf_get_current_task();
  const struct mm_struct___uwt_tree* memory = (void*)uwt_kernel_word(&task->mm);
  uint64_t node = uwt_kernel_word(&memory->mm_mt.ma_root);
  for (unsigned level = 0; level < UWT_MAPLE_LEVELS; ++level) {
    const bool is_leaf = uwt_maple_type(node) == UWT_MAPLE_LEAF;
    node = uwt_maple_child(node, address);
    if (is_leaf) break;
  }
  const struct vm_area_struct___uwt* area = (void*)node;
  const uint64_t start = uwt_kernel_word(&area->vm_start);
  if (uwt_kernel_word(&area->vm_mm) != (uint64_t)memory || address < start ||
      address >= uwt_kernel_word(&area->vm_end))
    return 0;
  const struct file___uwt* file = (void*)uwt_kernel_word(&area->vm_file);
  const uint64_t offset = address - start + uwt_kernel_word(&area->vm_pgoff) * uwt_config.page_size;
  if (!file || offset > UINT32_MAX) return 0;

  const uint64_t mixer = 0x9e3779b97f4a7c15;
  const struct inode___uwt* inode = (void*)uwt_kernel_word(&file->f_inode);
  const struct super_block___uwt* device = (void*)uwt_kernel_word(&inode->i_sb);
  uint64_t hash = uwt_kernel_word(&inode->i_ino) * mixer;
  hash = (hash ^ uwt_kernel_word(&inode->i_size)) * mixer;
  hash = (hash ^ uwt_kernel_int(&inode->i_generation)) * mixer;
  hash = (hash ^ uwt_kernel_int(&device->s_dev)) * mixer;
  return UWT_FIRST_FILE_ADDRESS | hash >> 32 << 32 | offset;
}
