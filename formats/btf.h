#pragma once

#include "formats/bpf_object.h"

struct btf;

namespace unspool {

// Fills in the linkage and arguments of the function from an object's BTF, if it has any. libbpf
// makes a `hidden` global function static.
void describe_function(const btf* types, bool hidden, BpfFunction& function);

}  // namespace unspool
