set(llvm_targets AArch64 ARM RISCV X86)
list(TRANSFORM llvm_targets PREPEND LLVM)
list(TRANSFORM llvm_targets APPEND Disassembler OUTPUT_VARIABLE llvm_disassemblers)
list(TRANSFORM llvm_targets APPEND Desc OUTPUT_VARIABLE llvm_descriptions)

unspool_layer(emulator
  SOURCES decode/aarch64.cpp decode/arm.cpp decode/capstone.cpp decode/decoder.cpp
          decode/machine_code.cpp decode/riscv.cpp decode/x86.cpp decode/x86_length.cpp
          decode/x86_operands.cpp
          callees.cpp check.cpp directives.cpp examiner.cpp explain.cpp finding.cpp function.cpp function_pops.cpp
          gap_search.cpp graph.cpp graph_layout.cpp image.cpp judge.cpp jump_tables.cpp listing.cpp
          machine.cpp repair.cpp rules.cpp shape.cpp solver.cpp state.cpp stated_rows.cpp survey.cpp
  USES unspool_formats "${CAPSTONE_LIBRARY}" ${llvm_disassemblers} ${llvm_descriptions})
