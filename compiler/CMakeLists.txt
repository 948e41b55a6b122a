unspool_layer(compiler
  SOURCES compile.cpp encode.cpp opcode.cpp patterns.cpp runs.cpp sidecar.cpp
          sidecar_rows.cpp store.cpp
  USES unspool_emulator unspool_runtime)
