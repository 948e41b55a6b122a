#include "compiler/runs.h"

#include <atomic>
#include <map>

#include "compiler/opcode_numbers.h"
#include "compiler/padding.h"

namespace unspool {
namespace {

constexpr size_t kExtentsPerChunk = PaddingFinder::kMostExtents;

constexpr uint32_t kNoneOpcode = 0;
constexpr uint32_t kUnknown = ~0U;

struct Change {
  Address address;
  uint32_t opcode;
};

struct Chunk {
  std::vector<PlacedRun> runs;
  std::vector<Damage> damage;
  unsigned worker = 0;
};

// Works on one thread, with ids of its own.
class RunCollector {
 public:
  RunCollector(const Program& program, RegisterSet tracked, unsigned code_shift)
      : numbers(program.arch(), tracked), padding_(program), code_shift_(code_shift) {}

  // Returns false if a row is not at a whole position.
  bool collect(const EntryMap& extents, size_t first, size_t end, Chunk& chunk) {
    const size_t count = std::min(end - first, kExtentsPerChunk);
    const auto padded = padding_.find(extents, first, count);
    chunk_ = &chunk;
    placed_.clear();
    current_opcode_ = kUnknown;
    for (size_t i = first; i < first + count; ++i) {
      const Extent extent = extents[i];
      extent.range == extent.entry->range ? add_entry(extent) : add_part_of_entry(extent);
      // A row may run on over padding, which saves two rows.
      if (!padded[i - first]) {
        add(extent.range.end, kNoneOpcode);
      } else if (i + 1 == end) {
        add(extents[end].range.begin, kNoneOpcode);
      }
      end_run();
    }
    chunk.runs = placed_;
    return low_bits(address_bits_, code_shift_) == 0;
  }

  OpcodeNumbers<1024> numbers;
  Interner<uint32_t> runs;

 private:
  void add_entry(const Extent& extent) {
    const size_t placed_before = placed_.size();
    const uint32_t opcode_before = current_opcode_;
    try {
      extent.source->read_rows(
          *extent.entry, [&](Range range, const Row& row) { add(range.begin, numbers.of(row)); });
    } catch (const Error& error) {
      end_run();
      placed_.resize(placed_before);
      current_opcode_ = opcode_before;
      add(extent.range.begin, give_up_on(extent, error));
    }
  }

  // An entry that others cut into many extents is read only once.
  void add_part_of_entry(const Extent& extent) {
    std::vector<Change>& changes = cut_entries_[extent.entry];
    try {
      if (changes.empty()) {
        extent.source->read_rows(*extent.entry, [&](Range range, const Row& row) {
          changes.push_back({range.begin, numbers.of(row)});
        });
      }
    } catch (const Error& error) {
      changes.assign({{extent.entry->range.begin, give_up_on(extent, error)}});
    }
    auto change = std::ranges::upper_bound(changes, extent.range.begin, {}, &Change::address) - 1;
    for (; change != changes.end() && change->address < extent.range.end; ++change) {
      add(std::max(change->address, extent.range.begin), change->opcode);
    }
  }

  uint32_t give_up_on(const Extent& extent, const Error& error) {
    const Source source = extent.source->kind();
    const Address begin = extent.entry->range.begin;
    chunk_->damage.push_back({begin, describe_corrupt_entry(source, begin, error)});
    return numbers.of_corrupt(source);
  }

  [[gnu::always_inline]] void add(Address address, uint32_t opcode) {
    if (opcode == std::exchange(current_opcode_, opcode)) return;
    address_bits_ |= address;
    if (address >= run_limit_ || run_size_ > UWT_PATTERN_ROWS) {
      end_run();
      run_start_ = address;
      run_limit_ = address + ((UWT_PATTERN_REACH + 1) << code_shift_);
    }
    const uint64_t position = (address - run_start_) >> code_shift_;
    run_[0] |= 1U << position;
    run_[run_size_++] = opcode;
  }

  [[gnu::noinline]] void end_run() {
    if (run_size_ > 1) placed_.push_back({run_start_, runs.intern({run_.data(), run_size_})});
    run_[0] = 0;
    run_size_ = 1;
    run_limit_ = 0;
  }

  PaddingFinder padding_;
  unsigned code_shift_;
  Chunk* chunk_ = nullptr;

  std::map<const Entry*, std::vector<Change>> cut_entries_;

  std::vector<PlacedRun> placed_;

  uint32_t current_opcode_ = kUnknown;
  Address address_bits_ = 0;
  Address run_start_ = 0;
  Address run_limit_ = 0;
  std::array<uint32_t, 1 + UWT_PATTERN_ROWS> run_{};
  size_t run_size_ = 1;
};

// Translates one worker's ids to the shared ones, which it hands out on first sight.
class Renumbering {
 public:
  Renumbering(const RunCollector& local, Runs& shared)
      : local_(local),
        shared_(shared),
        runs_(local.runs.size(), kUnknown),
        opcodes_(local.numbers.opcodes.size(), kUnknown) {}

  uint32_t run(uint32_t id) {
    if (runs_[id] == kUnknown) {
      words_.assign(local_.runs[id].begin(), local_.runs[id].end());
      for (uint32_t& word : std::span(words_).subspan(1)) word = opcode(word);
      runs_[id] = shared_.runs.intern(words_);
      shared_.uses.resize(shared_.runs.size());
    }
    ++shared_.uses[runs_[id]];
    return runs_[id];
  }

 private:
  uint32_t opcode(uint32_t id) {
    // Ids have 16 bits. A few are kept back to say so, one for each source.
    constexpr uint32_t kMaxOpcodes = UWT_MAX_IDS - (UWT_SOURCE_MASK + 1);
    if (opcodes_[id] != kUnknown) return opcodes_[id];
    const auto words = local_.numbers.opcodes[id];
    if (shared_.opcodes.size() < kMaxOpcodes || shared_.opcodes.find(words)) {
      return opcodes_[id] = shared_.opcodes.intern(words);
    }
    const auto source =
        static_cast<Source>(Lowered::from_words(words).opcode.flags & UWT_SOURCE_MASK);
    const Lowered refusal = Lowered::unsupported(Unsupported::too_many_opcodes, source);
    return opcodes_[id] = shared_.opcodes.intern(refusal.words());
  }

  const RunCollector& local_;
  Runs& shared_;
  std::vector<uint32_t> runs_;
  std::vector<uint32_t> opcodes_;
  std::vector<uint32_t> words_;
};

std::optional<Runs> collect_at_shift(const Program& program, const EntryMap& extents,
                                     RegisterSet tracked, Range scope, unsigned code_shift) {
  // The extent before the scope may run on into it.
  const size_t first = std::max<size_t>(extents.first_ending_after(scope.begin), 1) - 1;
  const size_t end = std::min(extents.first_ending_after(scope.end - 1) + 1, extents.size());
  std::vector<Chunk> chunks((std::max(first, end) - first + kExtentsPerChunk - 1) /
                            kExtentsPerChunk);
  PerWorker<RunCollector> collectors;
  std::atomic<bool> aligned = true;
  parallel_for(chunks.size(), [&](size_t index, unsigned worker) {
    chunks[index].worker = worker;
    RunCollector& collector = collectors.get(worker, program, tracked, code_shift);
    if (!collector.collect(extents, first + index * kExtentsPerChunk, end, chunks[index]))
      aligned = false;
  });
  if (!aligned) return std::nullopt;

  Runs result;
  result.code_shift = code_shift;
  result.opcodes.intern(Lowered{}.words());
  PerWorker<Renumbering> renumberings;
  for (Chunk& chunk : chunks) {
    const RunCollector& collector = collectors.get(chunk.worker, program, tracked, code_shift);
    Renumbering& renumbering = renumberings.get(chunk.worker, collector, result);
    for (PlacedRun& placed : chunk.runs) placed.run = renumbering.run(placed.run);
    result.chunks.push_back(std::move(chunk.runs));
    std::ranges::move(chunk.damage, std::back_inserter(result.damage));
  }
  return result;
}

}  // namespace

Runs collect_runs(const Program& program, const EntryMap& extents, RegisterSet tracked,
                  Range scope) {
  // Rows start where instructions do, unless a file says otherwise.
  for (unsigned shift = std::countr_zero(program.arch().instruction_alignment);; --shift) {
    if (auto runs = collect_at_shift(program, extents, tracked, scope, shift))
      return std::move(*runs);
  }
}

}  // namespace unspool
