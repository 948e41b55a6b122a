#include "walker/live/sampler.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <set>

#include "loader/kernel_sampler.h"
#include "walker/live/procfs.h"

namespace unspool {
namespace {

// The most that the kernel locks for each CPU without asking for a privilege.
constexpr size_t kBufferSize = 512 << 10;
constexpr size_t kLongestRecord = PATH_MAX + 256;

int open_event(const perf_event_attr& attr, uint32_t tid, int cpu) {
  return static_cast<int>(syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC));
}

std::shared_ptr<perf_event_mmap_page> map_buffer(int event) {
  const size_t size = getpagesize() + kBufferSize;
  void* page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
  check_system_call(page == MAP_FAILED ? -1 : 0, "map a perf event's buffer");
  return {static_cast<perf_event_mmap_page*>(page), [size](void* start) { munmap(start, size); }};
}

}  // namespace

Sampler::Sampler(uint64_t frequency, int program) : program_(program) {
  attr_.size = sizeof attr_;
  attr_.type = PERF_TYPE_SOFTWARE;
  attr_.config = PERF_COUNT_SW_CPU_CLOCK;
  attr_.sample_period = std::nano::den / frequency;
  attr_.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attr_.disabled = attr_.inherit = 1;
  attr_.mmap = attr_.mmap2 = attr_.build_id = attr_.comm = attr_.comm_exec = attr_.task = 1;
  attr_.sample_id_all = attr_.use_clockid = attr_.watermark = 1;
  attr_.clockid = CLOCK_MONOTONIC;
  attr_.wakeup_watermark = kBufferSize / 4;
}

// False if the thread has ended.
bool Sampler::open_events(uint32_t tid) {
  for (int cpu = 0; cpu < libbpf_num_possible_cpus(); ++cpu) {
    const int event = open_event(attr_, tid, cpu);
    if (event < 0 && errno == ENODEV) continue;  // offline
    if (event < 0 && errno == ESRCH) return false;
    if (event < 0 && (errno == EACCES || errno == EPERM)) {
      fail(
          "may not sample {}: that needs root, or CAP_PERFMON and a kernel.perf_event_paranoid "
          "below 3",
          tid);
    }
    if (event < 0 && errno == EMFILE) {
      fail(
          "each thread needs an open file for each of {} CPUs, and {} were allowed; raise `ulimit "
          "-n`",
          libbpf_num_possible_cpus(), events_.size());
    }
    check_system_call(event, "open a perf event");
    events_.emplace_back(event);
    check_system_call(ioctl(event, PERF_EVENT_IOC_SET_BPF, program_), "attach the unwinder");
    if (const auto shared = buffers_.find(cpu); shared != buffers_.end()) {
      check_system_call(ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, shared->second.event),
                        "share a perf event's buffer");
    } else {
      buffers_[cpu] = {event, map_buffer(event)};
    }
    if (attr_.enable_on_exec == 0)
      check_system_call(ioctl(event, PERF_EVENT_IOC_ENABLE, 0), "start a perf event");
  }
  return true;
}

void Sampler::start_at_exec(uint32_t pid) {
  attr_.enable_on_exec = 1;
  if (!open_events(pid)) fail("the command was killed before it began");
}

// Threads may be starting meanwhile. One whose parent has events inherits them, as its fork event
// tells. Any other is found in the next round, so this ends once all the parents have theirs.
size_t Sampler::attach(uint32_t pid) {
  const uint64_t began = monotonic_nanoseconds();
  std::set<uint32_t> covered;
  for (size_t before = SIZE_MAX; std::exchange(before, events_.size()) != events_.size();) {
    const std::vector<uint32_t> threads = threads_of(pid);
    collect();
    for (const auto& [event, owner] : unread_) {
      if (std::holds_alternative<perf::Forked>(event.body)) covered.insert(event.tid);
    }
    for (const uint32_t tid : threads) {
      if (covered.insert(tid).second) open_events(tid);
    }
  }
  if (events_.empty()) fail("process {} has ended", pid);
  const size_t undescribed = unread_.size();
  describe_process(pid, began,
                   [&](perf::OwnedEvent&& each) { unread_.push_back(std::move(each)); });
  if (unread_.size() == undescribed) {
    fail("cannot read /proc/{}/maps: it is a kernel thread, or needs root or CAP_SYS_PTRACE", pid);
  }
  return covered.size();
}

uint64_t Sampler::stop() {
  uint64_t total = 0;
  for (const Descriptor& event : events_) ioctl(event.get(), PERF_EVENT_IOC_DISABLE, 0);
  for (const Descriptor& event : events_) {
    if (uint64_t count = 0; ::read(event.get(), &count, sizeof count) > 0) total += count;
  }
  return total;
}

void Sampler::wait(std::span<const int> others, std::chrono::milliseconds limit) {
  std::vector<pollfd> watched;
  for (const auto& [cpu, buffer] : buffers_)
    watched.push_back({buffer.has_hung_up ? -1 : buffer.event, POLLIN, 0});
  for (const int other : others) watched.push_back({other, POLLIN, 0});
  poll(watched.data(), watched.size(), static_cast<int>(limit.count()));
  for (size_t index = 0; auto& [cpu, buffer] : buffers_)
    buffer.has_hung_up |= (watched[index++].revents & POLLHUP) != 0;
}

void Sampler::collect() {
  for (const auto& [cpu, buffer] : buffers_) {
    perf_event_mmap_page& page = *buffer.page;
    const uint64_t head = std::atomic_ref(page.data_head).load(std::memory_order_acquire);
    if (head == page.data_tail) continue;
    const Bytes ring(reinterpret_cast<const uint8_t*>(&page) + page.data_offset, kBufferSize);
    const auto copy = std::make_shared<std::vector<uint8_t>>();
    for (uint64_t at = page.data_tail; at != head; at = page.data_tail + copy->size()) {
      const Bytes rest = ring.subspan(at % kBufferSize);
      copy->insert(copy->end(), rest.begin(), rest.begin() + std::min(rest.size(), head - at));
    }
    // The kernel tells of a loss only with its next record, which may never come.
    const bool was_full =
        std::atomic_ref(page.data_head).load() - page.data_tail > kBufferSize - kLongestRecord;
    std::atomic_ref(page.data_tail).store(head, std::memory_order_release);
    std::optional<uint64_t> last_time;
    for (ByteReader reader(*copy); !reader.done();) {
      const Bytes record = reader.bytes(ByteReader(reader).read<perf_event_header>().size);
      perf::Event event = perf::decode(attr_, record);
      // After the header come the process, its parent and the thread.
      if (std::holds_alternative<perf::Exited>(event.body))
        event.tid = ByteReader(record, sizeof(perf_event_header) + 2 * sizeof(uint32_t)).u32();
      if (event.time) last_time = event.time;
      if (!std::holds_alternative<perf::Lost>(event.body)) unread_.push_back({event, copy});
    }
    if (was_full) unread_.push_back({{last_time, 0, 0, perf::Lost{0}}, nullptr});
  }
}

void Sampler::read(perf::EventSink sink) {
  collect();
  for (perf::OwnedEvent& each : std::exchange(unread_, {})) sink(std::move(each));
}

std::future<Descriptor> open_idle_event() {
  return std::async(std::launch::async, [] {
    perf_event_attr idle{};
    idle.size = sizeof idle;
    idle.type = PERF_TYPE_SOFTWARE;
    idle.config = PERF_COUNT_SW_DUMMY;
    idle.disabled = 1;
    return Descriptor(open_event(idle, 0, -1));
  });
}

WallTime wall_time_of(uint64_t monotonic) {
  const std::chrono::nanoseconds age(monotonic_nanoseconds() - monotonic);
  return std::chrono::system_clock::now() - age;
}

}  // namespace unspool
