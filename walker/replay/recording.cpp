#include "walker/modules/processes.h"
#include "walker/replay/replay.h"
#include "walker/walk/batch.h"

namespace unspool {
namespace {

// Collects samples into batches, each of which sees no change to any address space.
class Replay {
 public:
  Replay(Modules& modules, const Layout* layout, StackSink sink)
      : modules_(modules), processes_(modules, description_), walker_(layout), sink_(sink) {
    stacks_.reserve(kBatchSize);
  }

  uint64_t run(FunctionRef<void(perf::Description&, perf::EventSink)> read) {
    read(description_, [&](perf::OwnedEvent&& owned) { add(std::move(owned)); });
    flush();
    if (description_.is_cut_short) {
      modules_.warn(
          "the recording is cut short, so its last samples and its build ids are missing");
    }
    return lost_;
  }

 private:
  static constexpr size_t kBatchSize = 128;

  void add(perf::OwnedEvent&& owned) {
    const perf::Event& event = owned.event;
    if (const auto* lost = std::get_if<perf::Lost>(&event.body)) lost_ += lost->count;
    if (processes_.is_changed_by(event)) {
      flush();
      processes_.apply(event);
    }
    const auto* sample = std::get_if<perf::Sample>(&event.body);
    if (sample == nullptr) return;

    const ThreadState thread = perf::state_of(event, description_.kernel);
    const Address sp = thread.values[kSp];
    stacks_.push_back({{sp, sp + std::min<uint64_t>(sample->stack.size(), ~sp)}, sample->stack});
    batch_.push_back({thread, &processes_.space(event.pid), {{&stacks_.back(), 1}}});
    owners_.push_back(std::move(owned.owner));
    if (batch_.size() == kBatchSize) flush();
  }

  void flush() {
    walker_.walk(batch_, sink_);
    batch_.clear();
    stacks_.clear();
    owners_.clear();
  }

  Modules& modules_;
  perf::Description description_;
  Processes processes_;
  BatchWalker walker_;
  StackSink sink_;
  std::vector<Snapshot> batch_;
  std::vector<Memory::Region> stacks_;
  std::vector<std::shared_ptr<const void>> owners_;
  uint64_t lost_ = 0;
};

}  // namespace

uint64_t unwind_recording(const File& file, Modules& modules, const Layout* layout,
                          StackSink sink) {
  return Replay(modules, layout, sink).run([&](perf::Description& facts, perf::EventSink events) {
    perf::read_file(file, facts, events);
  });
}

uint64_t unwind_pipe(int descriptor, Modules& modules, const Layout* layout, StackSink sink) {
  return Replay(modules, layout, sink).run([&](perf::Description& facts, perf::EventSink events) {
    perf::read_pipe(descriptor, facts, events);
  });
}

}  // namespace unspool
