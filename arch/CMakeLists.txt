unspool_layer(arch
  SOURCES aarch64.cpp arch.cpp arm.cpp riscv64.cpp row.cpp x86.cpp
  USES unspool_base)
