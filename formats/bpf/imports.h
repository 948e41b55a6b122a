// What an object leaves for its loader to fill in from the kernel.
#pragma once

#include "formats/bpf/bpf_object.h"

namespace unspool {

// A CO-RE relocation: a question about the kernel's namesake of one of the object's types.
struct CoreQuestion {
  uint32_t kind;  // a bpf_core_relo_kind
  uint32_t type;
  std::string_view access;  // indexes from the type to a field or an enumerator, such as "0:3:1"
};

// `own` is the object's BTF. `kernel` is null if the kernel's is unknown.
BpfImport import_answer(const btf* own, const btf* kernel, const CoreQuestion& question);
BpfImport import_symbol(const btf* own, const btf* kernel, const std::string& name, bool is_weak);
BpfImport import_function(const btf* own, const std::string& name);

}  // namespace unspool
