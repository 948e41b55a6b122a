#pragma once

#include "arch/arch.h"
#include "base/file.h"
#include "base/parallel.h"
#include "runtime/table.h"

namespace unspool {

// An open, validated sidecar. Copies share the bytes.
class Sidecar {
 public:
  explicit Sidecar(File file);
  explicit Sidecar(std::vector<uint8_t> bytes);

  const uwt_table& table() const { return table_; }
  const uwt_header& header() const { return *table_.header; }
  const Arch& arch() const { return *arch_; }
  Bytes bytes() const { return file_.bytes; }
  Bytes section(uwt_section_kind kind) const;
  RegisterSet tracked() const { return RegisterSet(header().tracked); }

  template <class T>
  std::span<const T> array(uwt_section_kind kind) const {
    return {reinterpret_cast<const T*>(section(kind).data()), section(kind).size() / sizeof(T)};
  }

  // Opcodes go by their ids. Id 0 is "no rule".
  std::span<const uwt_opcode> opcodes() const { return array<uwt_opcode>(UWT_OPCODES); }
  uint32_t lookup(Address address) const;
  Row row_of(uint32_t opcode) const;

  // Visits, in order, the part within `range` of each row that has information.
  void for_each_row(Range range, FunctionRef<void(Range, uint32_t opcode)> visit) const;

 private:
  File file_;
  uwt_table table_{};
  const Arch* arch_ = nullptr;
};

bool has_sidecar_magic(Bytes bytes);

}  // namespace unspool
