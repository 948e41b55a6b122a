// Opening an object with libbpf, and keeping what it says for our own errors.
#pragma once

#include <bpf/libbpf.h>

#include <memory>
#include <string>

#include "base/bytes.h"

namespace unspool {

using LibbpfObject = std::unique_ptr<bpf_object, decltype(&bpf_object__close)>;

// Call before using libbpf, so that what it says is kept for take_libbpf_complaint().
void silence_libbpf();

LibbpfObject open_with_libbpf(Bytes bytes);

// libbpf's first warning on this thread since the last call, or else the meaning of `error`.
std::string take_libbpf_complaint(int error);

}  // namespace unspool
