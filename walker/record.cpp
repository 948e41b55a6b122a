// The kernel walks each stack. This keeps it told of what is mapped, and names what it finds.
#include "walker/record.h"

#include <sys/wait.h>

#include <set>

#include "walker/host.h"
#include "walker/kernel_unwinder.h"
#include "walker/processes.h"
#include "walker/sampler.h"
#include "walker/walker.h"

namespace unspool {
namespace {

constexpr uint64_t kArenaSize = 128 << 20;
constexpr int kDrainMilliseconds = 10;

// The kernel cannot walk a stack again when it finds that it needs another register.
constexpr Tracking kTracking = Tracking::all_registers;

// A stack reaches the ring buffer a little after the time that it bears.
constexpr uint64_t kLongestWalkNanoseconds = 20'000'000;

// Keeps the unwinder's view of each process current.
class Publisher {
 public:
  Publisher(KernelUnwinder& unwinder, Modules& modules, const perf::Description& description)
      : unwinder_(unwinder), modules_(modules), processes_(modules, description) {}

  void apply(const perf::Event& event) {
    Process& process = known_[event.pid];
    const auto* mapped = std::get_if<Mapped>(&event.body);
    if (const auto* forked = std::get_if<perf::Forked>(&event.body)) {
      process = forked->parent == event.pid ? Process{process.arch, process.threads + 1}
                                            : Process{known_[forked->parent].arch};
    } else if (std::holds_alternative<perf::Execed>(event.body)) {
      process = {};
    } else if (std::holds_alternative<perf::Exited>(event.body) && --process.threads == 0) {
      unwinder_.forget_process(event.pid);
      processes_.forget(event.pid);
      known_.erase(event.pid);
      changed_.erase(event.pid);
      return;
    }
    if (!processes_.is_changed_by(event)) return;
    processes_.apply(event);
    if (mapped != nullptr) {
      const Mapping* mapping = processes_.space(event.pid).find(mapped->range.begin);
      if (mapping == nullptr || mapping->module->is_anonymous()) return;
      if (process.arch == nullptr) process.arch = arch_of(mapping->module->path());
      // Its samples would be short until its table is ready.
      if (!offsets_.contains(mapping->module)) paused_.try_emplace(event.tid, event.tid);
    }
    changed_.insert(event.pid);
  }

  // `time` is that up to which events have been applied.
  void publish(uint64_t time) {
    for (const uint32_t pid : std::exchange(changed_, {})) {
      const Arch* arch = known_[pid].arch;
      if (arch == nullptr) continue;
      try {
        times_.resize(unwinder_.set_process(pid, *arch, mappings_for(pid, *arch)) + 1, time);
      } catch (const Error& error) {
        if (errors_.insert(error.what()).second) modules_.warn(error.what());
      }
    }
    paused_.clear();
  }

  // The unwinder knew, for a stack of this generation, of the mappings made up to this time.
  uint64_t time_of(uint32_t generation) const { return times_.at(generation); }

  const Arch* arch_of(const std::string& path) {
    const auto [known, is_new] = archs_.try_emplace(path);
    try {
      if (is_new) known->second = &ElfFile(map_file(path)).arch();
    } catch (const Error&) {
      return nullptr;  // its module will say why
    }
    return known->second;
  }

 private:
  struct Process {
    const Arch* arch = nullptr;
    unsigned threads = 1;
  };

  std::vector<uwt_mapping> mappings_for(uint32_t pid, const Arch& arch) {
    std::vector<uwt_mapping> all;
    for (const Mapping& mapping : processes_.space(pid).mappings()) {
      Module& module = *mapping.module;
      const auto [offset, is_new] = offsets_.try_emplace(&module);
      if (is_new && module.table(arch) != nullptr)
        offset->second = unwinder_.add_table(module.table(arch)->sidecar(kTracking));
      if (!offset->second || module.elf(arch) == nullptr) continue;
      for_each_segment(mapping, *module.elf(arch), [&](Range range, uint64_t bias) {
        std::ranges::copy(
            mappings_of(module.table(arch)->sidecar(kTracking), *offset->second, bias, range),
            std::back_inserter(all));
      });
    }
    return all;
  }

  KernelUnwinder& unwinder_;
  Modules& modules_;
  Processes processes_;
  std::unordered_map<uint32_t, Process> known_;
  std::set<uint32_t> changed_;
  std::map<uint32_t, Pause> paused_;
  std::map<const Module*, std::optional<uint32_t>> offsets_;
  std::map<std::string, const Arch*> archs_;
  std::set<std::string> errors_;
  std::vector<uint64_t> times_{0};
};

// A record of the ring buffer.
struct RawStack {
  Stack stack;
  uint32_t generation;
};

// Names frames by what was mapped when they were sampled. It runs a little behind the Publisher.
class Namer {
 public:
  Namer(Publisher& publisher, Modules& modules, const perf::Description& description)
      : publisher_(publisher), processes_(modules, description) {}

  void apply(const perf::Event& event) { processes_.apply(event); }

  Stack name(RawStack raw) {
    Stack& stack = raw.stack;
    const AddressSpace& space = processes_.space(stack.pid);
    for (const Mapping& mapping : space.mappings()) {
      if (stack.arch == nullptr) stack.arch = publisher_.arch_of(mapping.module->path());
    }
    if (stack.arch == nullptr) stack.arch = &kernel_arch();
    bool after_call = false;
    for (size_t depth = 0; depth < stack.frames.size(); ++depth) {
      Frame& frame = stack.frames[depth];
      const Mapping* mapping = space.find_frame(*frame.pc, after_call);
      const Site* site =
          mapping == nullptr
              ? nullptr
              : &mapping->module->site(*stack.arch, *frame.pc - mapping->origin, after_call);
      if (site != nullptr) describe(frame, *site, *stack.arch);
      after_call = frame.kind != FrameKind::signal;
      // The unwinder may have used the table of what was there before.
      if (mapping == nullptr || mapping->time > publisher_.time_of(raw.generation)) {
        stack.frames.resize(depth + 1);
        stack.end = UWT_NO_MODULE;
      } else if (depth + 1 == stack.frames.size() && site->place.address) {
        if (stack.end == UWT_NO_MODULE) stack.end = UWT_NO_RULE;
        if (stack.end == UWT_NO_RULE && ends_thread(*stack.arch, *site)) stack.end = UWT_ROOT;
      }
    }
    return std::move(stack);
  }

 private:
  static void describe(Frame& frame, const Site& site, const Arch& arch) {
    frame.place = &site.place;
    if (site.module->is_anonymous()) frame.kind = FrameKind::compiled;
    if (!site.place.address) return;
    const Rule rule = site.module->table(arch)->compiled_rule(site.row_address, kTracking);
    if (rule.is_repaired()) frame.method = Method::repaired;
    if (rule.opcode->command == UWT_SIGNAL) frame.kind = FrameKind::signal;
  }

  Publisher& publisher_;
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
  KernelUnwinder unwinder(KernelUnwinder::Trigger::perf_event, kArenaSize);
  Sampler sampler(child.pid(), options.frequency, unwinder.object().program_descriptor());
  const perf::Description description;
  Publisher publisher(unwinder, modules, description);
  Namer namer(publisher, modules, description);
  child.start();

  std::multimap<uint64_t, perf::OwnedEvent> unpublished;
  std::multimap<uint64_t, std::variant<perf::OwnedEvent, RawStack>> unnamed;
  for (bool is_running = true; is_running;) {
    is_running = !child.status();
    if (is_running && unpublished.empty()) sampler.wait(kDrainMilliseconds);
    // The buffers are read in turn, so a later event may be seen without its cause.
    const uint64_t now = is_running ? monotonic_nanoseconds() : UINT64_MAX;
    sampler.read([&](perf::OwnedEvent&& owned) {
      unpublished.emplace(owned.event.time.value_or(0), std::move(owned));
    });
    take_until(unpublished, now, [&](perf::OwnedEvent&& owned) {
      if (std::holds_alternative<perf::Lost>(owned.event.body))
        modules.warn("the kernel dropped some changes of mappings, so some stacks may be short");
      if (is_running) publisher.apply(owned.event);
      unnamed.emplace(owned.event.time.value_or(0), std::move(owned));
    });
    publisher.publish(now);

    unwinder.drain([&](const uwt_stack& stack) { unnamed.emplace(stack.time, copy_of(stack)); });
    take_until(unnamed, now - kLongestWalkNanoseconds, [&](auto&& item) {
      if (auto* raw = std::get_if<RawStack>(&item)) return sink(namer.name(std::move(*raw)));
      namer.apply(std::get<perf::OwnedEvent>(item).event);
    });
  }
  if (*child.status() != 0) modules.warn(describe_failure(options.command[0], *child.status()));
  return unwinder.lost_samples();
}

}  // namespace unspool
