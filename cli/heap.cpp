#include "cli/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <cstdint>
#include <cstdlib>

namespace unspool::cli {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr int kLargestHeapBlock = 32 << 20;  // glibc allows no more

size_t distance_to_huge_page(const char* address) {
  return -reinterpret_cast<uintptr_t>(address) % kHugePage;
}

}  // namespace

void prepare_heap() {
  constexpr size_t kHugeSize = 8 * kHugePage;
  mallopt(M_MMAP_THRESHOLD, kLargestHeapBlock);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestHeapBlock);
  mallopt(M_TOP_PAD, 2 * kHugePage);
  char* top = static_cast<char*>(std::malloc(kHugeSize + kHugePage));
  if (top == nullptr) return;
  const size_t skipped = distance_to_huge_page(top);
  madvise(top + skipped, kHugeSize, MADV_HUGEPAGE);
  // Shrinking in place leaves the heap's free space at the first huge page.
  [[maybe_unused]] static const void* const volatile padding = std::realloc(top, skipped + 1);
}

void prepare_large_heap() {
  constexpr size_t kBlock = kLargestHeapBlock - kHugePage;
  // Under a limit, the addresses are better left for mapping files.
  rlimit addresses{};
  if (getrlimit(RLIMIT_AS, &addresses) != 0 || addresses.rlim_cur != RLIM_INFINITY) return;
  std::array<char*, 6> blocks{};
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_TRIM_THRESHOLD, 2 * kBlock * blocks.size());
  for (char*& block : blocks) {
    block = static_cast<char*>(std::malloc(kBlock));
    if (block != nullptr) madvise(block + distance_to_huge_page(block), kBlock, MADV_HUGEPAGE);
  }
  for (char* block : blocks) std::free(block);
}

}  // namespace unspool::cli
