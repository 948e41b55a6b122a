// Empties the kernel's buffers, and puts what was in them in order of time.
#pragma once

#include <set>

#include "loader/kernel_sampler.h"
#include "walker/live/mapped_files.h"
#include "walker/live/sampler.h"
#include "walker/live/watched_map.h"

namespace unspool {

// A sample, as far as the kernel has walked it.
struct BegunStack {
  uint64_t time = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t generation = 0;
  uwt_status end = UWT_OK;  // until the stack itself has arrived
  std::vector<uint64_t> pcs;
  std::vector<uint64_t> kernel_pcs;

  // If the rest was handed over.
  struct Piece {
    uint64_t address;
    std::vector<uint8_t> bytes;
  };
  std::unique_ptr<uwt_handover> handover;
  std::vector<Piece> copy;
};

// An event, with what had to be found while its process was there.
struct Change {
  perf::OwnedEvent owned;
  std::shared_ptr<MappedFile> file{};
  std::optional<ReachablePath> jit_dump{};
  std::shared_ptr<WatchedMap> perf_map{};  // for generated code
  bool ends_process = false;
  uint64_t born = 0;  // for generated code, when its process began, if that was seen
};

// All that happened since the last round, up to `time`.
struct Round {
  uint64_t time = 0;
  std::vector<std::variant<Change, BegunStack>> items;
  size_t bytes = 0;      // roughly
  bool is_busy = false;  // code is coming and going, so the next round should follow soon
};

class Reader {
 public:
  Reader(KernelSampler& kernel, Sampler& sampler) : kernel_(kernel), sampler_(sampler) {}

  void note_birth(uint32_t pid) { processes_[pid].born = monotonic_nanoseconds(); }

  // Samples that would take it past `room` bytes are lost.
  Round read(size_t room);

  uint64_t lost_samples() const { return lost_ + kernel_.lost_samples(); }
  bool has_lost_events() const { return has_lost_events_; }

 private:
  struct Process {
    uint32_t parent = 0;
    uint64_t born = 0;
    std::set<uint32_t> threads{};
    std::shared_ptr<WatchedMap> perf_map{};
    bool is_in_doubt = false;  // some of its events may have been lost
  };

  void drain();
  void add(perf::OwnedEvent&& owned, Round& round);
  void add(BegunStack&& stack, Round& round, size_t room);
  void find_files(Change& change, const Mapped& mapped);
  void recover_from_loss(uint64_t time, Round& round);
  std::vector<std::string> roots_of(uint32_t pid) const;

  KernelSampler& kernel_;
  Sampler& sampler_;
  MappedFiles files_;
  std::multimap<uint64_t, perf::OwnedEvent> events_;
  std::map<std::pair<uint64_t, uint32_t>, BegunStack> stacks_;  // by time and thread
  std::unordered_map<uint32_t, Process> processes_;
  uint64_t blind_until_ = 0;  // events were lost before this, so nobody knows what was mapped
  uint64_t lost_ = 0;
  bool has_lost_events_ = false;
};

}  // namespace unspool
