set(llvm_targets AArch64 ARM RISCV X86)
list(TRANSFORM llvm_targets PREPEND LLVM)
list(TRANSFORM llvm_targets APPEND Disassembler OUTPUT_VARIABLE llvm_disassemblers)
list(TRANSFORM llvm_targets APPEND Desc OUTPUT_VARIABLE llvm_descriptions)

unspool_layer(emulator unspool_formats unspool::capstone ${llvm_disassemblers} ${llvm_descriptions})
