// Plays a recording's events in order of time. Samples are walked in batches, and a few batches are
// under way at once, so that their functions are examined while the next are walked. All are
// finished before any event that changes an address space.
#include "arch/host.h"
#include "walker/modules/kernel.h"
#include "walker/modules/processes.h"
#include "walker/replay/replay.h"
#include "walker/walk/batch.h"

namespace unspool {
namespace {

class Replay {
 public:
  // `descriptor` is that of the recording.
  Replay(int descriptor, Modules& modules, const ReplayOptions& options, StackSink sink)
      : modules_(modules),
        options_(options),
        processes_(modules, description_,
                   [this, descriptor](uint64_t time) { return wall_time_of(time, descriptor); }),
        kernel_(options.kallsyms),
        walker_(options.layout),
        sink_(sink) {
    processes_.recording_began = created(descriptor);
    for (Batch& batch : batches_) batch.stacks.reserve(kBatchSize);
  }

  SamplingReport run(FunctionRef<void(perf::Description&, perf::EventSink)> read) {
    read(description_, [&](perf::OwnedEvent&& owned) { add(std::move(owned)); });
    flush();
    choose_events();
    if (description_.is_cut_short) {
      modules_.warn(
          "the recording is cut short, so its last samples and its build ids are missing");
    }
    for (size_t kind = 0; kind < events_.size(); ++kind) {
      if (!events_[kind].is_in_profile && counts_[kind] > 0)
        report_.other_events.emplace_back(events_[kind].name, counts_[kind]);
    }
    if (const std::string problem = kernel_.problem(); !problem.empty()) modules_.warn(problem);
    return report_;
  }

 private:
  static constexpr size_t kBatchSize = 64;
  static constexpr size_t kBatchesUnderWay = 8;

  // What a sample says beside its registers and its stack.
  struct Pending {
    const SampledEvent* event;
    uint64_t period;
    std::string_view process_name;
    std::string_view thread_name;
    std::array<uint64_t, 1> kernel_pc;  // zero in user mode
    Bytes kernel_chain;
    std::shared_ptr<const void> owner;
  };

  struct Batch {
    std::vector<Snapshot> snapshots;
    std::vector<Memory::Region> stacks;
    std::vector<Pending> pending;
    BatchWalker::Batch walks;
  };

  // No earlier than the true time: the recording was last written after its last sample.
  WallTime wall_time_of(uint64_t time, int descriptor) const {
    const uint64_t last = description_.last_sample_time;
    const bool is_timed = time != 0 && time < last;
    return last_written(descriptor) + kLongestTick -
           std::chrono::nanoseconds(is_timed ? last - time : 0);
  }

  // A pipe has described all its events by its first sample.
  void choose_events() {
    const std::vector<perf::EventKind>& kinds = description_.kinds;
    if (!kinds.empty() && events_.size() == kinds.size()) return;
    if (!events_.empty()) fail("damaged recording: it describes an event after its first sample");
    const std::vector<bool> chosen = perf::choose_kinds(kinds, options_.event);
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      const perf_event_attr& attr = kinds[kind].attr;
      events_.push_back({kinds[kind].name, perf::counts_nanoseconds(attr), chosen[kind]});
      if (!chosen[kind] || !report_.event.empty()) continue;
      report_.event = kinds[kind].name;
      if ((attr.sample_type & PERF_SAMPLE_STACK_USER) != 0) report_.copied = attr.sample_stack_user;
    }
    counts_.resize(kinds.size());
  }

  void add(perf::OwnedEvent&& owned) {
    const perf::Event& event = owned.event;
    if (const auto* lost = std::get_if<perf::Lost>(&event.body)) report_.lost += lost->count;
    const auto* sample = std::get_if<perf::Sample>(&event.body);
    if (const auto* placed = std::get_if<perf::KernelPlaced>(&event.body))
      kernel_.relocate(*placed);
    if (sample == nullptr) {
      if (processes_.is_changed_by(event)) flush();
      processes_.apply(event);
      return;
    }
    choose_events();
    ++counts_[sample->kind];
    if (!options_.wants_all_events && !events_[sample->kind].is_in_profile) return;

    if (sample->kernel_pc || !sample->kernel_chain.empty()) kernel_.prepare(description_);
    // A recording that is cut short, and has no registers either, is most likely of this machine.
    if (description_.kernel == nullptr && sample->word_size == 0 && sample->user_pc &&
        !sample->user_chain.empty())
      description_.kernel = &kernel_arch();
    const AddressSpace& space = processes_.space(event.pid);
    const ThreadState thread =
        perf::state_of(event, description_.kernel, space.is_32_bit() ? 4 : 0);
    const Address sp = thread.values[kSp];
    Batch& batch = filling();
    batch.stacks.push_back(
        {{sp, sp + std::min<uint64_t>(sample->stack.size(), ~sp)}, sample->stack});
    batch.snapshots.push_back({thread,
                               &space,
                               {{&batch.stacks.back(), 1}},
                               sample->has_retired,
                               sample->fills_its_room,
                               sample->user_chain,
                               sample->open_calls,
                               description_.is_from_simpleperf});
    batch.pending.push_back({&events_[sample->kind],
                             sample->period,
                             processes_.name_of(event.pid),
                             processes_.name_of(event.tid),
                             {sample->kernel_pc.value_or(0)},
                             sample->kernel_chain,
                             std::move(owned.owner)});
    if (batch.snapshots.size() == kBatchSize) begin_batch();
  }

  Batch& filling() { return batches_[begun_ % kBatchesUnderWay]; }

  void begin_batch() {
    walker_.begin(filling().snapshots, filling().walks);
    if (++begun_ - finished_ == kBatchesUnderWay) finish_batch();
  }

  void flush() {
    if (!filling().snapshots.empty()) begin_batch();
    while (finished_ < begun_) finish_batch();
    if (begun_ > 0) modules_.rest_idle_modules();
    begun_ = finished_ = 0;
  }

  void finish_batch() {
    Batch& batch = batches_[finished_++ % kBatchesUnderWay];
    walker_.finish(batch.walks, [&](size_t index, Stack& stack) {
      const Pending& pending = batch.pending[index];
      stack.event = pending.event;
      const uint64_t fields = description_.kinds[pending.event - events_.data()].attr.sample_type;
      if ((fields & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_BRANCH_STACK)) ==
          0)
        stack.shortfall = Shortfall::no_chain;
      stack.period = pending.period;
      stack.process_name = pending.process_name;
      stack.thread_name = pending.thread_name;
      kernel_frames_.clear();
      const bool has_only_pc = pending.kernel_chain.empty() && pending.kernel_pc[0] != 0;
      kernel_.add_frames(has_only_pc ? bytes_of(pending.kernel_pc) : pending.kernel_chain,
                         kernel_frames_);
      stack.kernel_frames = kernel_frames_;
      sink_(stack);
    });
    batch.snapshots.clear();
    batch.stacks.clear();
    batch.pending.clear();
  }

  Modules& modules_;
  const ReplayOptions& options_;
  perf::Description description_;
  Processes processes_;
  KernelNames kernel_;
  std::vector<Frame> kernel_frames_;
  BatchWalker walker_;
  StackSink sink_;
  std::vector<SampledEvent> events_;  // by kind, as are the counts
  std::vector<uint64_t> counts_;
  std::array<Batch, kBatchesUnderWay> batches_;  // a ring
  size_t begun_ = 0;
  size_t finished_ = 0;
  SamplingReport report_;
};

}  // namespace

SamplingReport unwind_recording(const File& file, Modules& modules, const ReplayOptions& options,
                                StackSink sink) {
  return Replay(file.descriptor, modules, options, sink)
      .run([&](perf::Description& facts, perf::EventSink events) {
        perf::read_file(file, facts, events);
      });
}

SamplingReport unwind_pipe(int descriptor, Modules& modules, const ReplayOptions& options,
                           StackSink sink) {
  return Replay(descriptor, modules, options, sink)
      .run([&](perf::Description& facts, perf::EventSink events) {
        perf::read_pipe(descriptor, facts, events);
      });
}

}  // namespace unspool
