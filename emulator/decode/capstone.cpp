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
  for (const std::string_view sample :
       {"\x01\xd8\x90\x90", "\xec\x90\x90\x90", "\x20\x04\x40\x91", "\x04\x10\x81\xe2"}) {
    decode(bytes_of(sample));
  }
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
