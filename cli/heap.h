// A short run spends much of its time on page faults. So freed memory is used again, and the heap
// starts with huge pages, where the kernel has them.
#pragma once

namespace unspool::cli {

void prepare_heap();

// For a run that builds much and frees little: more huge pages, which all threads share.
void prepare_large_heap();

}  // namespace unspool::cli
