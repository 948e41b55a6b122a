#include "compiler/encode.h"

#include "compiler/opcode.h"
#include "compiler/patterns.h"
#include "runtime/table.h"

namespace unspool {
namespace {

// A longer stretch without rules starts a new span, rather than fill the index with empty pages.
constexpr uint64_t kMaxGapInSpan = 256 << 10;

uint32_t id_limit(unsigned page_shift) { return 1U << (24 - page_shift); }

// A key's 16 bits are shared between the position and the id, so larger pages, which make the index
// smaller, leave room for fewer patterns. They also hold more entries to search.
unsigned choose_page_shift(const Runs& runs, const PatternRanking& ranking) {
  constexpr uint64_t kMaxMeanRunsInPage = 17;
  uint64_t positions = 0;
  uint64_t run_count = 0;
  for (const auto& chunk : runs.chunks) {
    run_count += chunk.size();
    const uint64_t extent = chunk.back().address - chunk.front().address;
    positions += std::min(extent, 8 * kMaxGapInSpan) >> runs.code_shift;
  }
  const auto cost = [&](unsigned shift) {
    return static_cast<int64_t>((positions >> shift) * sizeof(uint32_t) -
                                ranking.saving(id_limit(shift)));
  };
  unsigned shift = UWT_MIN_PAGE_SHIFT;
  while (shift < UWT_MAX_PAGE_SHIFT && runs.opcodes.size() <= id_limit(shift + 1) &&
         run_count << (shift + 1) <= positions * kMaxMeanRunsInPage &&
         cost(shift + 1) < cost(shift)) {
    ++shift;
  }
  return shift;
}

// Spans, pages and entries: the part of a table that maps an address to an id.
class Index {
 public:
  Index(const Runs& runs, const Patterns& patterns, unsigned page_shift)
      : runs_(runs),
        patterns_(patterns),
        page_shift_(page_shift),
        page_bytes_(uint64_t{1} << (page_shift + runs.code_shift)) {
    size_t run_count = 0;
    for (const auto& chunk : runs.chunks) run_count += chunk.size();
    keys.reserve(2 * run_count);
    tails.reserve(2 * run_count);
    for (const auto& chunk : runs.chunks) {
      for (const PlacedRun& placed : chunk) add_run(placed);
    }
    pages.push_back(keys.size() - 1);
  }

  std::vector<uwt_span> spans;
  std::vector<uint32_t> pages;
  std::vector<uint16_t> keys{0};  // entry 0 is the "no rule" that comes before the first page
  std::vector<uint8_t> tails{0};

 private:
  void add_run(const PlacedRun& placed) {
    const auto words = runs_.runs[placed.run];
    const uint32_t id = patterns_.ids[placed.run];
    const bool after_gap = !in_rule_ && placed.address - last_row_ > kMaxGapInSpan;
    if (spans.empty() || after_gap) {
      page_end_ = placed.address & ~(page_bytes_ - 1);
      spans.push_back({page_end_, static_cast<uint32_t>(pages.size()), 0});
    }
    last_row_ = placed.address + (uint64_t{std::bit_width(words[0]) - 1U} << runs_.code_shift);
    in_rule_ = words.back() != 0;

    // A pattern stays within a page, so that a lookup needs no more than that page's entries.
    if (id != Patterns::kSpelledOut && (placed.address ^ last_row_) < page_bytes_) {
      return add_entry(placed.address, id);
    }
    const uint32_t* opcode = &words[1];
    for (uint32_t mask = words[0]; mask != 0; mask &= mask - 1) {
      add_entry(placed.address + (std::countr_zero(mask) << runs_.code_shift), *opcode++);
    }
  }

  [[gnu::always_inline]] void add_entry(Address address, uint32_t id) {
    for (; address >= page_end_; page_end_ += page_bytes_) {
      pages.push_back(keys.size() - 1);
      ++spans.back().page_count;
    }
    // A key is the position in the page, then what the tail has no room for of the id.
    constexpr unsigned kKeyBits = 16;
    constexpr unsigned kTailBits = 8;
    const uint64_t position = address >> runs_.code_shift;
    keys.push_back(position << (kKeyBits - page_shift_) | id >> kTailBits);
    tails.push_back(id);
  }

  const Runs& runs_;
  const Patterns& patterns_;
  unsigned page_shift_;
  uint64_t page_bytes_;
  Address page_end_ = 0;
  Address last_row_ = 0;
  bool in_rule_ = false;
};

struct Opcodes {
  std::vector<uwt_opcode> opcodes;
  Interner<uwt_move> moves;
};

Opcodes place_opcodes(const Runs& runs) {
  Opcodes placed;
  for (uint32_t id = 0; id < runs.opcodes.size(); ++id) {
    Lowered lowered = Lowered::from_words(runs.opcodes[id]);
    if (lowered.has_moves()) {
      const uint32_t list = placed.moves.intern({lowered.moves.data(), lowered.move_count()});
      lowered.opcode.moves |= placed.moves.start_of(list) << UWT_MOVE_COUNT_BITS;
    }
    placed.opcodes.push_back(lowered.opcode);
  }
  return placed;
}

// Programs that know only the first version can still read every table that they could before.
uint32_t version_needed(std::span<const uwt_move> moves) {
  const auto is_newer = [](auto& move) {
    return move.index != 0 || move.load == UWT_LOAD_DISTANCE;
  };
  return std::ranges::any_of(moves, is_newer) ? UWT_VERSION : UWT_FIRST_VERSION;
}

void count_rows(const Runs& runs, const std::vector<uwt_opcode>& opcodes, uwt_header& header) {
  std::vector<uint32_t> rows(opcodes.size());
  uint32_t previous = 0;
  for (const auto& chunk : runs.chunks) {
    // A chunk restates the row in force at its start.
    if (runs.runs[chunk.front().run][1] == previous) --rows[previous];
    previous = runs.runs[chunk.back().run].back();
  }
  for (uint32_t run = 0; run < runs.uses.size(); ++run) {
    for (const uint32_t opcode : runs.runs[run].subspan(1)) rows[opcode] += runs.uses[run];
  }
  for (uint32_t id = 1; id < opcodes.size(); ++id) {
    header.rows += rows[id];
    if (opcodes[id].command == UWT_UNSUPPORTED) header.unsupported_rows += rows[id];
  }
}

std::vector<uint8_t> assemble(uwt_header header, std::span<const Bytes> sections) {
  std::vector<uwt_section> directory(sections.size());
  uint64_t size = sizeof header + bytes_of(directory).size();
  for (size_t kind = 0; kind < sections.size(); ++kind) {
    size += -size % UWT_SECTION_ALIGNMENT;
    directory[kind] = {static_cast<uint32_t>(size), static_cast<uint32_t>(sections[kind].size())};
    size += sections[kind].size();
  }
  if (!std::in_range<uint32_t>(size)) fail("its table would pass the limit of 4 GiB");

  std::memcpy(header.magic, UWT_MAGIC, sizeof header.magic);
  header.size = size;
  header.section_count = directory.size();
  std::vector<uint8_t> file(size);
  std::memcpy(file.data(), &header, sizeof header);
  std::ranges::copy(bytes_of(directory), file.begin() + sizeof header);
  for (size_t kind = 0; kind < sections.size(); ++kind) {
    // std::ranges::copy would go a byte at a time.
    std::copy_n(sections[kind].data(), sections[kind].size(), file.data() + directory[kind].offset);
  }
  header.checksum = uwt_checksum(file.data(), size);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

}  // namespace

std::vector<uint8_t> encode_sidecar(const Runs& runs, uwt_header header, Sections sections) {
  const PatternRanking ranking(runs);
  header.code_shift = runs.code_shift;
  header.page_shift = choose_page_shift(runs, ranking);
  const Patterns patterns = ranking.choose(id_limit(header.page_shift));
  const Index index(runs, patterns, header.page_shift);
  const Opcodes opcodes = place_opcodes(runs);
  count_rows(runs, opcodes.opcodes, header);
  header.version = version_needed(opcodes.moves.elements());

  sections[UWT_SPANS] = bytes_of(index.spans);
  sections[UWT_PAGES] = bytes_of(index.pages);
  sections[UWT_KEYS] = bytes_of(index.keys);
  sections[UWT_TAILS] = bytes_of(index.tails);
  sections[UWT_PATTERNS] = bytes_of(patterns.patterns);
  sections[UWT_CHAINS] = bytes_of(patterns.chains.elements());
  sections[UWT_OPCODES] = bytes_of(opcodes.opcodes);
  sections[UWT_MOVES] = bytes_of(opcodes.moves.elements());
  const bool has_safepoints = !sections[UWT_SAFEPOINTS].empty();
  return assemble(header, {sections.data(), has_safepoints ? UWT_SECTION_KINDS : UWT_SAFEPOINTS});
}

}  // namespace unspool
