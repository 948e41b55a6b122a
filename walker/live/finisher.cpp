// Events and samples come in order of time. Samples are walked in batches, and a batch ends before
// any event that changes its processes. Once a process has had a stack copied, the kernel is kept
// told of its code. One that ends before that costs nothing more.
#include "walker/live/finisher.h"

#include "formats/process/jit_dump.h"

namespace unspool {
namespace {

constexpr size_t kBatchSize = 128;
constexpr uint64_t kCopiesBeforeLoading = 32;  // a shorter recording never needs the unwinder
constexpr size_t kModulesForFreeingPlaces = 256;
constexpr uint64_t kSettlingNanoseconds = 10 * std::nano::den;
constexpr uint64_t kSweepNanoseconds = std::nano::den / 4;

// Some twenty times as long as it takes to read them.
constexpr std::chrono::nanoseconds kPauseForEachByteOfNames{60};
constexpr std::chrono::nanoseconds kLongestPause = std::chrono::seconds(1);

ThreadState first_registers(const uwt_handover& handover, ThreadState thread) {
  read_saved_registers(process_record(*thread.arch, kernel_arch()),
                       bytes_of(handover.kernel_registers),
                       [&](Register reg, uint64_t value) { thread.set(reg, value); });
  return thread;
}

ThreadState last_registers(const uwt_handover& handover, ThreadState thread) {
  thread.set(kPc, handover.regs.pc);
  for (const Register reg : RegisterSet(handover.regs.valid) & thread.arch->general())
    thread.set(reg, handover.regs.values[reg]);
  return thread;
}

bool is_better(const Stack& one, const Stack& other) {
  if (other.end == UWT_ROOT) return false;
  return one.end == UWT_ROOT || one.frames.size() > other.frames.size();
}

// Below the red zone is only what interrupts and earlier calls have left.
std::vector<Memory::Region> regions_of(const BegunStack& stack, uint64_t lowest) {
  std::vector<Memory::Region> regions;
  for (const auto& [address, bytes] : stack.copy) {
    const uint64_t unused = lowest - address < bytes.size() ? lowest - address : 0;
    regions.push_back({{address + unused, address + bytes.size()}, Bytes(bytes).subspan(unused)});
  }
  std::ranges::sort(regions, {}, &Memory::Region::range);
  // The copy of another stack may run into that of the first.
  for (size_t index = 1; index < regions.size(); ++index) {
    Range& before = regions[index - 1].range;
    regions[index].range.end = std::max(regions[index].range.end, before.end);
    before.end = std::min(before.end, regions[index].range.begin);
  }
  return regions;
}

}  // namespace

Finisher::Finisher(StagedUnwinder& stages, Modules& modules, KernelNames& kernel, uint64_t period,
                   RecordSink sink)
    : stages_(stages),
      modules_(modules),
      kernel_(kernel),
      period_(period),
      sink_(sink),
      outbox_(places_, sink.add),
      live_modules_(modules,
                    [this](Module& module) {
                      has_lost_tables_ |= publisher_ && publisher_->forget(module);
                      places_.forget_originals();
                    }),
      spaces_(modules, description_, wall_time_of) {}

void Finisher::find_unwinder() try {
  if (unwinder_ != nullptr || copies_.copied() + batch_.size() < kCopiesBeforeLoading) return;
  unwinder_ = stages_.advance();
  if (unwinder_ != nullptr) publisher_.emplace(*unwinder_);
} catch (const Error& error) {
  unwinder_problem_ = error.what();
}

void Finisher::end_program(uint32_t pid) {
  if (unwinder_ != nullptr) unwinder_->forget_process(pid);
  outbox_.end_program(pid, live_modules_.latest_names(pid));
  live_modules_.end_program(pid);
  walker_.forget(pid);
  processes_.erase(pid);
}

// Until the kernel hears that a plug-in was swapped, it has the old one's rules. Those may well
// find a return address that the old one left, and the sample is then lost for want of a copy. So
// where this has happened lately, the kernel is given no rules.
void Finisher::note_reuse(const perf::Event& event, const Mapped& mapped, const Module& module) {
  const AddressSpace& space = spaces_.space(event.pid);
  if (!space.overlaps(mapped.range)) return;
  const Mapping* old = space.find(mapped.range.begin);
  const bool is_same = module.is_anonymous()
                           ? old == nullptr || old->module->is_anonymous()
                           : old != nullptr && old->module == &module &&
                                 old->origin == mapped.range.begin - mapped.file_offset;
  if (!is_same) processes_[event.pid].reused[mapped.range] = event.time.value_or(0);
}

void Finisher::apply(const Change& change) {
  const perf::Event& event = change.owned.event;
  const auto* mapped = std::get_if<Mapped>(&event.body);
  const bool changes_code = spaces_.is_changed_by(event);
  if ((changes_code || change.ends_process) &&
      std::ranges::any_of(batch_, [&](auto& each) { return each.begun->pid == event.pid; }))
    flush();
  if (mapped != nullptr && is_jit_dump(mapped->path))
    return live_modules_.add_jit_dump(event.pid, *change.jit_dump);
  if (changes_code && mapped == nullptr) end_program(event.pid);
  if (changes_code) processes_[event.pid].published.reset();
  Module* module = mapped != nullptr ? live_modules_.module_of(change) : nullptr;
  if (module != nullptr) note_reuse(event, *mapped, *module);
  spaces_.apply(event, module);

  if (!std::holds_alternative<perf::Exited>(event.body)) return;
  if (event.tid != event.pid) spaces_.forget_name(event.tid);
  if (!change.ends_process) return;
  // An exec that gains privileges takes the events away before it has mapped anything.
  if (spaces_.space(event.pid).mappings().empty() && !spaces_.name_of(event.pid).empty())
    unsampled_.emplace(spaces_.name_of(event.pid));
  end_program(event.pid);
  spaces_.forget(event.pid);
  spaces_.forget_name(event.pid);
}

const Arch& Finisher::arch_of(uint32_t pid) {
  const Arch*& arch = processes_[pid].arch;
  if (arch != nullptr) return *arch;
  arch = &kernel_arch();
  if (!spaces_.space(pid).is_32_bit()) return *arch;
  for (const Arch* each : all_archs()) {
    if (each->compat_kernel == kernel_arch().name) arch = each;
  }
  return *arch;
}

// A sample with a copy is walked afresh. If the kernel got far into that copy or beyond it, the
// sample is also walked on from there.
void Finisher::add_snapshots(Pending& pending, std::vector<Snapshot>& snapshots) {
  constexpr uint64_t kFarIn = 32 << 10;
  const BegunStack& begun = *pending.begun;
  const Arch& arch = begun.end == UWT_NO_USER_STATE ? kernel_arch() : arch_of(begun.pid);
  Snapshot snapshot{{begun.pid, begun.tid, begun.time, &arch}, &spaces_.space(begun.pid), {}};
  size_t depth = begun.pcs.size();
  if (begun.handover) {
    const ThreadState first = first_registers(*begun.handover, snapshot.thread);
    pending.regions = regions_of(begun, first.values[kSp] - arch.red_zone);
    snapshot.memory.regions = pending.regions;
    snapshots.push_back({first, snapshot.space, snapshot.memory});
    snapshot.thread = last_registers(*begun.handover, snapshot.thread);
    if (begun.end != UWT_DEPTH_LIMIT) {
      if (depth < 2 || snapshot.thread.values[kSp] - first.values[kSp] < kFarIn) return;
      if (begun.end == UWT_ROOT) snapshot.walked_end = UWT_ROOT;
      if (begun.end != UWT_ROOT) --depth;
    }
  } else {
    const bool is_whole = begun.end == UWT_ROOT || begun.end == UWT_DEPTH_LIMIT;
    snapshot.walked_end = is_whole ? begun.end : UWT_STACK_TRUNCATED;
  }
  pending.walked.clear();
  pending.walked.reserve(depth);
  for (const uint64_t pc : std::span(begun.pcs).first(depth))
    pending.walked.push_back({pc, nullptr});
  if (depth > 0) publisher_->find_rules(begun.generation, *snapshot.space, pending.walked);
  snapshot.walked = pending.walked;
  snapshots.push_back(snapshot);
}

// False if a file was overwritten meanwhile, so that what was read from it may be anything.
bool Finisher::walk_batch() {
  std::vector<Snapshot> snapshots;
  std::vector<Pending*> owners;
  snapshots.reserve(batch_.size());
  for (Pending& pending : batch_) {
    pending.trail = nullptr;
    add_snapshots(pending, snapshots);
    owners.resize(snapshots.size(), &pending);
  }
  // Plain tables go to the kernel at once, and repairs follow.
  const auto publish_tables = [&] {
    find_unwinder();
    if (!publisher_) return;
    for (size_t index = 0; index < snapshots.size(); ++index) {
      const BegunStack& begun = *owners[index]->begun;
      if (!begun.handover) continue;
      publisher_->add_tables(*snapshots[index].thread.arch, walker_.trail_of(index));
      processes_[begun.pid].image = begun.handover->image;
      if (begun.end != UWT_NO_MODULE || begun.pcs.empty()) continue;
      publisher_->learn_file(*snapshots[index].space,
                             begun.pcs.back() - (begun.pcs.size() > 1 ? 1 : 0),
                             begun.handover->file_address);
    }
    publish_batch();
  };
  llvm::SmallDenseMap<Module*, const Arch*, 16> used;
  const auto keep = [&](size_t index, Stack& stack) {
    const Trail& trail = walker_.trail_of(index);
    const Module* last = nullptr;
    for (const Trail::Step& step : trail.steps) {
      if (step.site != nullptr && std::exchange(last, step.site->module) != step.site->module)
        used[step.site->module] = stack.arch;
    }
    Pending& pending = *owners[index];
    if (pending.trail != nullptr && !is_better(stack, pending.stack)) return;
    for (Frame& frame : stack.frames) frame.place = places_.copy_of(frame.place);
    pending.stack = std::move(stack);
    pending.trail = &trail;
  };
  walker_.walk(snapshots, keep, publish_tables);
  bool is_sound = true;
  for (const auto& [module, arch] : used) is_sound &= live_modules_.vouch_for(*module, *arch);
  return is_sound;
}

void Finisher::flush() {
  constexpr int kMostAttempts = 4;
  if (batch_.empty()) return;
  find_unwinder();
  for (int attempt = 1; !walk_batch() && attempt < kMostAttempts; ++attempt)
    live_modules_.refresh();
  for (const Pending& pending : batch_) {
    if (publisher_ && (pending.begun->handover || pending.stack.end != UWT_ROOT))
      publisher_->learn(pending.stack, *pending.trail);
  }
  publish_batch();
  for (Pending& pending : batch_) send(pending);
  batch_.clear();
}

void Finisher::send(Pending& pending) {
  const BegunStack& begun = *pending.begun;
  Stack& stack = pending.stack;
  stack.event = &event_;
  stack.period = period_;
  stack.process_name = pending.process_name;
  stack.thread_name = pending.thread_name;
  // These two are about the size of perf's copies.
  if (stack.shortfall == Shortfall::copy_full || stack.shortfall == Shortfall::copy_short)
    stack.shortfall = Shortfall::unknown;
  // Any sooner, the reading of its symbols would take a second processor from the program.
  if (!begun.kernel_pcs.empty()) kernel_.prepare({});
  kernel_frames_.clear();
  kernel_.add_frames(bytes_of(begun.kernel_pcs), kernel_frames_);
  stack.kernel_frames = kernel_frames_;
  copies_.add(begun.handover != nullptr);
  outbox_.add(std::move(stack), !walker_.has_layout(begun.pid));
}

void Finisher::publish(uint32_t pid, Process& process) {
  if (process.image == 0 || process.published == publisher_->version()) return;
  std::optional<AddressSpace> settled;
  if (!process.reused.empty()) settled = spaces_.space(pid);
  for (const auto& [range, time] : process.reused) settled->unmap(range);
  publisher_->publish(pid, process.image, *process.arch, settled ? *settled : spaces_.space(pid),
                      walker_.has_layout(pid));
  process.published = publisher_->version();
}

void Finisher::publish_batch() {
  if (publisher_) publisher_->publish_strangers();
  for (const Pending& pending : batch_) publish(pending.begun->pid, processes_[pending.begun->pid]);
}

// A process that only lacks the latest lessons can wait until it is sampled.
void Finisher::publish_all() {
  if (publisher_) publisher_->publish_strangers();
  for (auto& [pid, process] : processes_) {
    if (has_lost_tables_ || !process.published) publish(pid, process);
  }
  has_lost_tables_ = false;
}

void Finisher::sweep(uint64_t time) {
  std::unordered_set<const Module*> mapped;
  for (auto& [pid, process] : processes_) {
    const auto has_settled = [&](const auto& reuse) {
      return reuse.second + kSettlingNanoseconds < time;
    };
    if (std::erase_if(process.reused, has_settled) > 0) process.published.reset();
    for (const Mapping& mapping : spaces_.space(pid).mappings()) mapped.insert(mapping.module);
  }
  freed_modules_ += live_modules_.sweep(mapped, time);
  if (freed_modules_ >= kModulesForFreeingPlaces && outbox_.empty()) {
    sink_.forget_places();
    places_.clear();
    freed_modules_ = 0;
  }
  spaces_.free_unused_names();
  last_sweep_ = time;
}

std::chrono::nanoseconds Finisher::play(std::span<const Round> rounds) {
  const uint64_t reread = live_modules_.refresh();
  for (const Round& round : rounds) {
    for (const auto& item : round.items) {
      const auto* begun = std::get_if<BegunStack>(&item);
      if (begun == nullptr) {
        apply(std::get<Change>(item));
        continue;
      }
      batch_.push_back({begun, spaces_.name_of(begun->pid), spaces_.name_of(begun->tid)});
      if (batch_.size() == kBatchSize) flush();
    }
  }
  flush();
  const uint64_t time = rounds.back().time;
  publish_all();
  // The tables of a module that was reopened are in use until that has been published.
  if (unwinder_ != nullptr) unwinder_->reclaim(std::min(time, last_sweep_));
  if (time - last_sweep_ > kSweepNanoseconds) sweep(time);
  return std::min(kLongestPause, kPauseForEachByteOfNames * static_cast<int64_t>(reread));
}

std::vector<std::string> Finisher::running() const {
  std::vector<std::string> names;
  for (const auto& [pid, process] : processes_) names.emplace_back(spaces_.name_of(pid));
  std::ranges::sort(names);
  return names;
}

void Finisher::finish() {
  while (!processes_.empty()) end_program(processes_.begin()->first);
  live_modules_.finish();
  for (const std::string& name : unsampled_) {
    modules_.warn(fmt::format(
        "{} was not sampled, nor what it started: the kernel stops at a program that is setuid, "
        "setgid, unreadable or has capabilities; attach to it with -p, as root",
        name));
  }
  if (!unwinder_problem_.empty()) modules_.warn("every stack was copied: " + unwinder_problem_);
  if (!kernel_.problem().empty())
    modules_.warn("kernel frames have no names: /proc/kallsyms shows addresses only to root");
}

}  // namespace unspool
