// Where the kernel saves the registers of a process, as the eBPF unwinder is told.
#pragma once

#include "arch/arch.h"
#include "base/parallel.h"
#include "runtime/bpf/unwinder.h"

namespace unspool {

// The record for a process of `arch` under a kernel of `kernel`, without mappings or a generation.
// Throws if that kernel cannot run it.
uwt_process process_record(const Arch& arch, const Arch& kernel);

// Visits each register that a struct pt_regs has for such a process, kPc among them.
void read_saved_registers(const uwt_process& process, Bytes saved,
                          FunctionRef<void(Register, uint64_t)> visit);

}  // namespace unspool
