#include "walker/live/reader.h"

#include <csignal>

#include "formats/process/jit_dump.h"
#include "walker/modules/modules.h"

namespace unspool {
namespace {

constexpr uint64_t kLongestPauseOfJit = std::nano::den / 2;

void add_page(const uwt_page& page, std::vector<BegunStack::Piece>& copy) {
  constexpr size_t kUsualPages = 4;
  if (copy.empty() || copy.back().address + copy.back().bytes.size() != page.address) {
    copy.push_back({page.address, {}});
    copy.back().bytes.reserve(kUsualPages * sizeof page.bytes);
  }
  copy.back().bytes.insert(copy.back().bytes.end(), std::begin(page.bytes), std::end(page.bytes));
}

size_t size_of(const BegunStack& stack) {
  size_t size = sizeof stack + bytes_of(stack.pcs).size() + bytes_of(stack.kernel_pcs).size();
  for (const BegunStack::Piece& piece : stack.copy) size += piece.bytes.capacity();
  return size;
}

}  // namespace

void Reader::drain() {
  kernel_.drain([&](const uwt_stack& record, std::span<const uint64_t> kernel_pcs) {
    BegunStack& stack = stacks_[{record.time, record.tid}];
    stack.time = record.time;
    stack.pid = record.pid;
    stack.tid = record.tid;
    stack.generation = record.generation;
    stack.end = static_cast<uwt_status>(record.end);
    stack.pcs.assign(&record.pcs[0], &record.pcs[record.depth]);
    stack.kernel_pcs.assign(kernel_pcs.begin(), kernel_pcs.end());
  });
  kernel_.drain_copies([&](const uwt_copy& part) {
    BegunStack& stack = stacks_[{part.time, part.tid}];
    if (part.is_page != 0) return add_page(reinterpret_cast<const uwt_page&>(part), stack.copy);
    stack.handover = std::make_unique<uwt_handover>(reinterpret_cast<const uwt_handover&>(part));
  });
  sampler_.read([&](perf::OwnedEvent&& owned) {
    events_.emplace(owned.event.time.value_or(0), std::move(owned));
  });
}

// The buffers are read in turn, so what is later than `time` may have been seen without its cause.
Round Reader::read(size_t room) {
  Round round{kernel_.settle(), {}};
  drain();
  for (const auto& [pid, process] : processes_) {
    if (process.perf_map && process.perf_map->look() + kLongestPauseOfJit > round.time)
      round.is_busy = true;
  }
  while (true) {
    const uint64_t event_time = events_.empty() ? UINT64_MAX : events_.begin()->first;
    const uint64_t stack_time = stacks_.empty() ? UINT64_MAX : stacks_.begin()->first.first;
    if (std::min(event_time, stack_time) >= round.time) return round;
    if (event_time <= stack_time) {
      add(std::move(events_.extract(events_.begin()).mapped()), round);
    } else {
      add(std::move(stacks_.extract(stacks_.begin()).mapped()), round, room);
    }
  }
}

void Reader::add(BegunStack&& stack, Round& round, size_t room) {
  if (stack.end == UWT_OK) return;  // the kernel has counted it as lost
  // At the very end of an exec, the registers are still those of the old program, whose stack is
  // gone.
  if (stack.handover && stack.handover->is_stranger != 0 && stack.copy.empty() &&
      !stack.kernel_pcs.empty()) {
    stack.handover.reset();
    stack.pcs.clear();
    stack.end = UWT_NO_USER_STATE;
  }
  const bool is_empty = stack.pcs.empty() && !stack.handover && stack.end != UWT_NO_USER_STATE;
  if (is_empty || stack.time < blind_until_ || round.bytes + size_of(stack) > room) {
    ++lost_;
    return;
  }
  if (has_lost_events_ && (!processes_.contains(stack.pid) || processes_[stack.pid].is_in_doubt)) {
    processes_[stack.pid].is_in_doubt = false;
    // If it has ended by now, it is left with no code rather than the wrong code.
    add({{stack.time, stack.pid, stack.pid, perf::Named{"", true}}, nullptr}, round);
    describe_process(stack.pid, stack.time,
                     [&](perf::OwnedEvent&& each) { add(std::move(each), round); });
  }
  round.bytes += size_of(stack);
  round.items.emplace_back(std::move(stack));
}

void Reader::add(perf::OwnedEvent&& owned, Round& round) {
  Change change{std::move(owned)};
  const perf::Event& event = change.owned.event;
  if (std::holds_alternative<perf::Lost>(event.body))
    return recover_from_loss(event.time.value_or(0), round);
  if (const auto* forked = std::get_if<perf::Forked>(&event.body)) {
    if (forked->parent != event.pid)
      processes_[event.pid] = {forked->parent, event.time.value_or(0)};
    processes_[event.pid].threads.insert(event.tid);
  } else if (const auto* named = std::get_if<perf::Named>(&event.body)) {
    // An exec ends the other threads, and the one that is left takes the id of the first.
    Process& process = processes_[event.pid];
    if (named->by_exec) process = {process.parent, process.born, {event.pid}};
  } else if (const auto* mapped = std::get_if<Mapped>(&event.body)) {
    find_files(change, *mapped);
  } else if (std::holds_alternative<perf::Exited>(event.body)) {
    std::set<uint32_t>& threads = processes_[event.pid].threads;
    threads.erase(event.tid);
    change.ends_process = threads.empty();
    if (change.ends_process) processes_.erase(event.pid);
  } else {
    return;
  }
  round.is_busy = true;
  round.bytes += sizeof change;
  round.items.emplace_back(std::move(change));
}

// Each process is described anew when it is next sampled, and those that have ended are dropped.
void Reader::recover_from_loss(uint64_t time, Round& round) {
  has_lost_events_ = true;
  blind_until_ = monotonic_nanoseconds();
  std::erase_if(processes_, [&](auto& each) {
    const uint32_t pid = each.first;
    if (kill(static_cast<pid_t>(pid), 0) == 0 || errno != ESRCH) return false;
    round.items.emplace_back(Change{{{time, pid, pid, perf::Exited()}, nullptr}, {}, {}, {}, true});
    return true;
  });
  for (auto& [pid, process] : processes_) process.is_in_doubt = true;
}

std::vector<std::string> Reader::roots_of(uint32_t pid) const {
  constexpr size_t kMostRoots = 4;
  std::vector<std::string> roots;
  while (pid != 0 && roots.size() < kMostRoots) {
    roots.push_back(fmt::format("/proc/{}/root", pid));
    const auto process = processes_.find(pid);
    pid = process == processes_.end() ? 0 : process->second.parent;
  }
  return roots;
}

void Reader::find_files(Change& change, const Mapped& mapped) {
  const uint32_t pid = change.owned.event.pid;
  const std::vector<std::string> roots = roots_of(pid);
  const auto reach_own = [&](const std::string& path) {
    return reach(roots.at(0), path).value_or(ReachablePath{path});
  };
  if (is_jit_dump(mapped.path)) {
    change.jit_dump = reach_own(std::string(mapped.path));
    return;
  }
  change.file = files_.find(change.owned.event, mapped, roots);
  if (change.file || !is_anonymous(mapped.path)) return;
  std::shared_ptr<WatchedMap>& perf_map = processes_[pid].perf_map;
  if (!perf_map) {
    // The map is named by the number that the process has in its own PID namespace, the last.
    const std::string numbers = has_own_proc() ? status_field(pid, "NSpid") : "";
    const std::string own = numbers.substr(numbers.find_last_of('\t') + 1);
    perf_map = std::make_shared<WatchedMap>(
        reach_own(fmt::format("/tmp/perf-{}.map", own.empty() ? std::to_string(pid) : own)));
  }
  change.perf_map = perf_map;
  change.born = processes_[pid].born;
}

}  // namespace unspool
