#include "walker/live/sampler.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

#include "base/system.h"

namespace unspool {
namespace {

// The most that the kernel locks for each CPU without asking for a privilege.
constexpr size_t kBufferSize = 512 << 10;

}  // namespace

Sampler::Sampler(pid_t pid, uint64_t frequency, int program) {
  attr_.size = sizeof attr_;
  attr_.type = PERF_TYPE_SOFTWARE;
  attr_.config = PERF_COUNT_SW_CPU_CLOCK;
  attr_.sample_period = std::nano::den / frequency;
  attr_.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attr_.disabled = attr_.enable_on_exec = attr_.inherit = 1;
  attr_.mmap = attr_.mmap2 = attr_.build_id = attr_.comm = attr_.comm_exec = attr_.task = 1;
  attr_.sample_id_all = attr_.use_clockid = attr_.watermark = 1;
  attr_.clockid = CLOCK_MONOTONIC;
  attr_.wakeup_watermark = 1;

  const size_t size = getpagesize() + kBufferSize;
  for (int cpu = 0; cpu < libbpf_num_possible_cpus(); ++cpu) {
    Descriptor event(
        static_cast<int>(syscall(SYS_perf_event_open, &attr_, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
    if (event.get() < 0 && errno == ENODEV) continue;  // offline
    check_system_call(event.get(), "open a perf event");
    check_system_call(ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program), "attach the unwinder");
    void* page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
    check_system_call(page == MAP_FAILED ? -1 : 0, "map a perf event's buffer");
    buffers_.push_back(
        {std::move(event),
         {static_cast<perf_event_mmap_page*>(page), [size](void* start) { munmap(start, size); }}});
  }
}

void Sampler::wait(int milliseconds) const {
  std::vector<pollfd> events;
  for (const Buffer& buffer : buffers_) events.push_back({buffer.event.get(), POLLIN, 0});
  poll(events.data(), events.size(), milliseconds);
}

void Sampler::read(perf::EventSink sink) {
  for (const Buffer& buffer : buffers_) {
    perf_event_mmap_page& page = *buffer.page;
    const uint64_t head = std::atomic_ref(page.data_head).load(std::memory_order_acquire);
    const auto* ring = reinterpret_cast<const uint8_t*>(&page) + page.data_offset;
    const auto copy = std::make_shared<std::vector<uint8_t>>();
    for (uint64_t at = page.data_tail; at != head; ++at) copy->push_back(ring[at % kBufferSize]);
    std::atomic_ref(page.data_tail).store(head, std::memory_order_release);
    for (ByteReader reader(*copy); !reader.done();) {
      const size_t size = ByteReader(reader).read<perf_event_header>().size;
      sink({perf::decode(attr_, reader.bytes(size)), copy});
    }
  }
}

uint64_t monotonic_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

WallTime wall_time_of(uint64_t monotonic) {
  const std::chrono::nanoseconds age(monotonic_nanoseconds() - monotonic);
  return std::chrono::system_clock::now() - age;
}

}  // namespace unspool
