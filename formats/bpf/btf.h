#pragma once

#include <memory>

#include "formats/bpf/bpf_object.h"

struct btf_type;

namespace unspool {

using Btf = std::shared_ptr<const btf>;

// Of an ELF file, or null. Throws unless every name and type that it refers to exists, and no type
// is made of itself. libbpf before 1.3 takes both on trust.
Btf read_btf_section(Bytes bytes);

// From an ELF file with a .BTF section, or a bare one such as /sys/kernel/btf/vmlinux.
Btf read_kernel_types(const std::string& path);

// Past typedefs and qualifiers.
const btf_type* resolved_type(const btf* types, uint32_t id);

// Zero for a type that has no size.
uint32_t size_of(const btf* types, uint32_t id);

// Null if there are no types, or no function of that name.
const btf_type* find_prototype(const btf* types, const std::string& function);
std::vector<BpfFunction::Argument> describe_arguments(const btf* types, const btf_type* prototype);

// Fills in the linkage and arguments of the function from an object's BTF, if it has any. libbpf
// makes a `hidden` global function static.
void describe_function(const btf* types, bool hidden, BpfFunction& function);

}  // namespace unspool
