// The part of qemu 7.2 that the recorder calls. Debian has no header for it.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

// Version 1 of the interface for plugins.
struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_info {
  const char* target_name;
};
// NOLINTNEXTLINE(performance-enum-size): the size is qemu's.
enum qemu_plugin_cb_flags : int { QEMU_PLUGIN_CB_R_REGS = 1 };

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t id, qemu_plugin_tb*));
void qemu_plugin_register_vcpu_tb_exec_cb(qemu_plugin_tb*, void (*)(unsigned cpu, void* data),
                                          qemu_plugin_cb_flags, void* data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id,
                                          void (*)(uint64_t id, unsigned cpu, int64_t number,
                                                   uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                                                   uint64_t, uint64_t, uint64_t));
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id,
                                              void (*)(uint64_t id, unsigned cpu, int64_t number,
                                                       int64_t result));
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t id, void* data), void* data);
qemu_plugin_insn* qemu_plugin_tb_get_insn(const qemu_plugin_tb*, size_t index);
const void* qemu_plugin_insn_data(const qemu_plugin_insn*);
size_t qemu_plugin_insn_size(const qemu_plugin_insn*);
uint64_t qemu_plugin_insn_vaddr(const qemu_plugin_insn*);

// That interface reads neither registers nor memory, but the program also exports these.
struct GByteArray {
  uint8_t* data;
  unsigned len;
};
GByteArray* g_byte_array_sized_new(unsigned size);
using qemu_register_reader = int (*)(void* cpu, GByteArray* appended_to, int number);

extern __thread void* thread_cpu;
extern uintptr_t guest_base;  // the host's address of the guest's address zero
enum : uint8_t { QEMU_PAGE_READ = 1 };
int page_get_flags(uint64_t address);
}
