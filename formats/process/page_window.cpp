#include "formats/process/page_window.h"

#include <sys/mman.h>

#include "base/parallel.h"

namespace unspool {
namespace {

constexpr uint64_t kStep = 8 << 20;

// It is only advice, and Linux before 5.14 refuses to populate.
void advise(Bytes pages, int advice) {
  madvise(const_cast<uint8_t*>(pages.data()), pages.size(), advice);
}

// In pieces, since no thread can map memory meanwhile.
void populate(Bytes pages) {
  constexpr size_t kPiece = 1 << 20;
  for (size_t done = 0; done < pages.size(); done += kPiece)
    advise(pages.subspan(done, std::min(kPiece, pages.size() - done)), MADV_POPULATE_READ);
}

}  // namespace

PageWindow::PageWindow(const File& file, Ahead ahead)
    : bytes_(file.descriptor < 0 ? Bytes() : file.bytes), ahead_(ahead) {}

void PageWindow::move_to(const uint8_t* position) {
  const uintptr_t offset =
      std::bit_cast<uintptr_t>(position) - std::bit_cast<uintptr_t>(bytes_.data());
  if (offset >= bytes_.size() || offset < start_ + kStep) return;
  start_ = offset & -kStep;
  const Bytes behind = bytes_.first(start_ - kStep);
  const Bytes rest = bytes_.subspan(std::min(start_ + kStep, bytes_.size()));
  const Bytes next = rest.first(ahead_ == Ahead::mapped ? std::min(kStep, rest.size()) : 0);
  // Where the other thread has not kept up, there is no core to spare.
  const bool is_busy =
      moving_.valid() && moving_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
  if (is_busy || thread_count() == 1) return advise(behind, MADV_DONTNEED);
  try {
    moving_ = std::async(std::launch::async, [behind, next] {
      populate(next);
      advise(behind, MADV_DONTNEED);
    });
  } catch (const std::system_error&) {
    advise(behind, MADV_DONTNEED);
  }
}

}  // namespace unspool
