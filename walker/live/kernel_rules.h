// Rules with which the kernel takes the steps that the host's walk has code for.
#pragma once

#include "compiler/opcode.h"
#include "formats/elf/binary.h"
#include "formats/unwind/gopclntab.h"

namespace unspool {

// It tracks only the frame pointer.
Lowered rule_for(const Arch& arch, const Row& row);

Lowered outermost_rule(const Arch& arch);

// Nothing where a frame record need not end its frame, since the caller's SP is then a guess.
std::optional<Lowered> frame_pointer_rule(const Arch& arch);

// For a Go function that has switched stacks. `offset` is from the frame pointer to the CFA, if
// that has always been the same here.
std::optional<Lowered> go_switch_rule(const Arch& arch, const GoInstruction& here, bool after_call,
                                      std::optional<int64_t> offset);

// Changes the opcodes of the kernel's copy of a table.
void adapt_table(std::span<uwt_opcode> opcodes, const Binary& binary);

}  // namespace unspool
