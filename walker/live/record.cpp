// The kernel walks each stack. This keeps it told of what is mapped, and names what it finds.
#include "walker/live/record.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "walker/live/publisher.h"
#include "walker/live/sampler.h"
#include "walker/walk/ending.h"

namespace unspool {
namespace {

constexpr uint64_t kArenaSize = 128 << 20;
constexpr int kDrainMilliseconds = 10;
constexpr int kNiceness = -10;

// A stack reaches the ring buffer a little after the time that it bears.
constexpr uint64_t kLongestWalkNanoseconds = 20'000'000;

// A record of the ring buffer.
struct RawStack {
  Stack stack;
  uint32_t generation;
};

// Names frames by what was mapped when they were sampled. It runs a little behind the Publisher.
class Namer {
 public:
  Namer(Publisher& publisher, Modules& modules, const perf::Description& description,
        uint64_t period)
      : publisher_(publisher),
        period_(period),
        repairs_(modules.options().tables.repair != TablePolicy::Repair::never),
        processes_(modules, description, wall_time_of) {}

  void apply(const perf::Event& event) { processes_.apply(event); }

  Stack name(RawStack raw) {
    Stack& stack = raw.stack;
    const AddressSpace& space = processes_.space(stack.pid);
    stack.arch = publisher_.arch_of(space);
    if (stack.arch == nullptr) stack.arch = &kernel_arch();
    stack.process_name = processes_.name_of(stack.pid);
    stack.thread_name = processes_.name_of(stack.tid);
    stack.event = &event_;
    stack.period = period_;
    Trail trail;
    bool after_call = false;
    for (size_t depth = 0; depth < stack.frames.size(); ++depth) {
      Frame& frame = stack.frames[depth];
      const Mapping* mapping = space.find_frame(*frame.pc, after_call);
      Site* site = mapping == nullptr
                       ? nullptr
                       : &mapping->module->site(*stack.arch, *frame.pc - mapping->origin,
                                                after_call, stack.time);
      Rule rule = site != nullptr ? rule_at(*site, *stack.arch) : Rule();
      rule.is_examined = repairs_;
      trail.steps.push_back({site, after_call, rule});
      if (site != nullptr) frame = site->frame(*frame.pc, rule);
      after_call = frame.kind != FrameKind::signal;
      // The unwinder may have used the table of what was there before.
      if (mapping == nullptr || mapping->time > publisher_.time_of(raw.generation)) {
        stack.frames.resize(depth + 1);
        stack.end = UWT_NO_MODULE;
      } else if (depth + 1 == stack.frames.size() &&
                 (stack.end == UWT_NO_MODULE || stack.end == UWT_NO_RULE)) {
        stack.end = site->end_without_rule;
      }
    }
    cut_false_frames(stack, trail, false);
    return std::move(stack);
  }

 private:
  static Rule rule_at(const Site& site, const Arch& arch) {
    if (!site.place.address) return {};
    return site.module->table(arch)->compiled_rule(site.row_address, kKernelTracking);
  }

  const SampledEvent event_{"cpu-clock", true};
  Publisher& publisher_;
  uint64_t period_;
  bool repairs_;
  Processes processes_;
};

RawStack copy_of(const uwt_stack& record) {
  RawStack raw{{record.pid, record.tid, record.time, nullptr, static_cast<uwt_status>(record.end)},
               record.generation};
  for (const uint64_t pc : std::span(&record.pcs[0], record.depth))
    raw.stack.frames.push_back({pc});
  return raw;
}

// Visits, and removes, what happened up to `time`.
template <class Item>
void take_until(std::multimap<uint64_t, Item>& items, uint64_t time, auto&& visit) {
  while (!items.empty() && items.begin()->first <= time)
    visit(std::move(items.extract(items.begin()).mapped()));
}

std::string describe_failure(const std::string& command, int status) {
  return WIFEXITED(status) ? fmt::format("{} exited with {}", command, WEXITSTATUS(status))
                           : fmt::format("{} was ended by signal {}", command, WTERMSIG(status));
}

}  // namespace

uint64_t record(const RecordOptions& options, Modules& modules, StackSink sink) {
  if (const std::string missing = missing_bpf_privileges(); !missing.empty()) {
    fail("{}; without them, use `perf record --call-graph dwarf` and `unspool unwind`", missing);
  }
  ChildCommand child(options.command, options.command_output);
  allow_many_files();
  KernelUnwinder unwinder(KernelUnwinder::Trigger::perf_event, kArenaSize);
  Sampler sampler(child.pid(), options.frequency, unwinder.object().program_descriptor());
  const perf::Description description;
  Publisher publisher(unwinder, modules, description);
  Namer namer(publisher, modules, description, std::nano::den / options.frequency);
  // The sooner a new mapping is heard of, the fewer samples are short. This needs no success.
  setpriority(PRIO_PROCESS, 0, kNiceness);
  child.start();

  std::multimap<uint64_t, perf::OwnedEvent> unpublished;
  std::multimap<uint64_t, std::variant<perf::OwnedEvent, RawStack>> unnamed;
  bool has_gaps = false;
  for (bool is_last = false; !is_last;) {
    const bool is_running = !child.status();
    is_last = !is_running && publisher.is_idle();
    if (!is_last && unpublished.empty()) sampler.wait(publisher.is_idle() ? kDrainMilliseconds : 1);
    // The buffers are read in turn, so a later event may be seen without its cause.
    const uint64_t now = is_last ? UINT64_MAX : monotonic_nanoseconds();
    sampler.read([&](perf::OwnedEvent&& owned) {
      unpublished.emplace(owned.event.time.value_or(0), std::move(owned));
    });
    take_until(unpublished, now, [&](perf::OwnedEvent&& owned) {
      has_gaps |= std::holds_alternative<perf::Lost>(owned.event.body);
      if (is_running) publisher.apply(owned.event);
      unnamed.emplace(owned.event.time.value_or(0), std::move(owned));
    });
    publisher.publish(now);

    unwinder.drain([&](const uwt_stack& stack) { unnamed.emplace(stack.time, copy_of(stack)); });
    if (publisher.is_compiling()) continue;
    take_until(unnamed, now - kLongestWalkNanoseconds, [&](auto&& item) {
      if (auto* raw = std::get_if<RawStack>(&item)) return sink(namer.name(std::move(*raw)));
      namer.apply(std::get<perf::OwnedEvent>(item).event);
    });
  }
  if (has_gaps)
    modules.warn("the kernel dropped some changes of mappings, so some stacks may be short");
  if (*child.status() != 0) modules.warn(describe_failure(options.command[0], *child.status()));
  return unwinder.lost_samples();
}

}  // namespace unspool
