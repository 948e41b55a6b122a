#include "emulator/decode/capstone.h"

#include <mutex>

namespace unspool {

Capstone::Capstone(cs_arch arch, cs_mode mode) {
  // Capstone fills its shared tables on first use, without a lock of its own.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (cs_open(arch, mode, &handle_) != CS_ERR_OK)
    fail("Capstone was built without this architecture");
  cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
  instruction_ = cs_malloc(handle_);
  decode(bytes_of(std::string_view("\x04\x10\x81\xe2")));  // an instruction in either state
}

Capstone::~Capstone() {
  cs_free(instruction_, 1);
  cs_close(&handle_);
}

const cs_insn* Capstone::decode(Bytes code) {
  const uint8_t* bytes = code.data();
  size_t size = code.size();
  uint64_t address = 0;
  return cs_disasm_iter(handle_, &bytes, &size, &address, instruction_) ? instruction_ : nullptr;
}

}  // namespace unspool
