#pragma once

#include "formats/bpf/bpf_object.h"

struct btf;

namespace unspool {

// Throws unless every name and type that the section refers to exists, and no type is made of
// itself. libbpf before 1.3 takes both on trust.
void validate_btf(Bytes section);

// Fills in the linkage and arguments of the function from an object's BTF, if it has any. libbpf
// makes a `hidden` global function static.
void describe_function(const btf* types, bool hidden, BpfFunction& function);

}  // namespace unspool
