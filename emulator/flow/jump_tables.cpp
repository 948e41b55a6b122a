// Reading a jump table's entries.
//
// If a comparison bounded the index, the table is read-only and every entry leads somewhere
// sensible, the targets are certain. Otherwise nothing says where the table ends. Entries are then
// read for as long as each leads to an instruction whose stated row suits the state at the jump,
// and all of them are guesses.
#include "emulator/flow/jump_tables.h"

#include "emulator/domain/rules.h"

namespace unspool {

using Kind = Value::Kind;

JumpTables::JumpTables(const Image& image, Decoder& decoder, const Graph& graph,
                       TransferFunctions& transfer, StatedRows& rows)
    : image_(image), decoder_(decoder), graph_(graph), transfer_(transfer), rows_(rows) {}

// Decoding that starts at a wrong byte falls into step within a few instructions.
bool JumpTables::is_found_by_sweep(CodeAddress target) {
  constexpr uint64_t kRunUp = 128;
  if (!image_.is_code(target.address - kRunUp)) return true;
  Cursor cursor(decoder_, image_.program, {target.address - kRunUp});
  bool has_met_data = false;
  while (cursor.position().address < target.address) {
    const Located located = cursor.next();
    constexpr uint64_t kTooLateToRecover = 32;
    has_met_data |=
        located->flow == Flow::undecodable && target.address - located.address < kTooLateToRecover;
  }
  return cursor.position().address == target.address || has_met_data;
}

bool JumpTables::starts_instruction(const Region& region, CodeAddress target) {
  // Only where instructions have any length can a sweep tell, and only there is it free of data.
  if (!region.is_exact() && image_.arch.instruction_alignment == 1)
    return is_found_by_sweep(target);
  if (image_.arch.has_literal_pools || !region.is_exact())
    return target.address % image_.arch.instruction_alignment == 0;
  const Range range = region.range;
  std::vector<bool>& boundaries = boundaries_[range.begin];
  if (boundaries.empty()) {
    boundaries.resize(range.size());
    for (Cursor cursor(decoder_, image_.program, {range.begin});
         cursor.position().address < range.end;)
      boundaries[cursor.next().address - range.begin] = true;
  }
  return boundaries[target.address - range.begin];
}

JumpTables::Guess JumpTables::weigh_place(const Node& jump, Address target) {
  if (graph_.region_of(target) != nullptr) return Guess::plausible;
  // Compilers point the cases that cannot happen at the end of the function, or at an empty part.
  if (target == graph_.region_of(jump.address)->range.end || image_.is_unreachable_label(target))
    return Guess::unused;
  const Region region = image_.region_at(target);
  // Functions in assembly share their cases.
  constexpr uint64_t kFarthestCase = 1 << 16;
  const bool is_near =
      std::max(target, jump.address) - std::min(target, jump.address) < kFarthestCase;
  if (!graph_.home().extent && !region.extent && is_near && image_.is_code(target))
    return image_.is_function_start(target) ? Guess::unused : Guess::plausible;
  const RangedRow* first =
      region.is_exact() ? rows_.at(image_.first_instruction(region.range)) : nullptr;
  const bool is_cold_part = first != nullptr && !image_.arch.is_entry_row(first->row);
  return is_cold_part ? Guess::plausible : Guess::beyond_table;
}

bool JumpTables::runs_into_data(CodeAddress target) {
  constexpr unsigned kInstructionsToTry = 32;
  Cursor cursor(decoder_, image_.program, target);
  for (unsigned count = 0; count < kInstructionsToTry; ++count) {
    const Located located = cursor.next();
    if (located->is_nonsense()) return true;
    if (located->flow != Flow::next && !located.is_conditional()) break;
  }
  return false;
}

JumpTables::Guess JumpTables::weigh_guess(const Node& jump, CodeAddress target,
                                          const State& state) {
  if (const Guess place = weigh_place(jump, target.address); place != Guess::plausible)
    return place;
  const Region* explored = graph_.region_of(target.address);
  const Region region = explored != nullptr ? *explored : image_.region_at(target.address);
  if (!starts_instruction(region, target)) return Guess::beyond_table;
  // Where no FDE bounds a function, the size of its symbol still says whose code this is.
  if (explored == nullptr && !region.extent) {
    const Symbol* owner = image_.program.function_at(target.address);
    if (owner != nullptr && owner->range.contains(target.address) &&
        !owner->range.contains(jump.address))
      return Guess::beyond_table;
  }
  // Where literals lie among the code, a table that is read too far may point at some.
  if (image_.arch.has_literal_pools && runs_into_data(target)) return Guess::unused;
  const RangedRow* stated = rows_.at(target.address);
  const RegisterSet registers = image_.callee_saved_at(target.address);
  if (stated == nullptr || (is_bold_ && explored != nullptr) ||
      row_fits(state, stated->row, registers))
    return Guess::plausible;
  return explored != nullptr ? Guess::unused : Guess::beyond_table;
}

std::optional<CodeAddress> JumpTables::read_target(const Node& jump, Value destination,
                                                   uint32_t index) const {
  const std::optional<Address> pointer = read_entry(destination, index);
  return pointer ? std::optional(image_.destination_of(jump, *pointer)) : std::nullopt;
}

std::optional<Address> JumpTables::read_entry(Value destination, uint32_t index) const {
  if (destination.is(Kind::table)) {
    return image_.address_at(destination.offset() +
                             (int64_t{index} << IndexRange::of(destination).shift));
  }
  const TableRead& read = transfer_.table_read(destination);
  const Address place = read.table + (uint64_t{index} << IndexRange::from_id(read.range).shift);
  const Bytes bytes = image_.program.bytes_at(place);
  if (bytes.size() < read.size || !std::has_single_bit(read.size)) return std::nullopt;
  const uint64_t stored = ByteReader(bytes).sized(read.size);
  const uint64_t entry = (read.is_signed != 0 ? sign_extend(stored, read.size * 8) : stored)
                         << read.shift;
  const uint64_t offset = destination.offset() + (read.is_negated != 0 ? -entry : entry);
  if (read.has_base != 0) return image_.address_at(static_cast<int64_t>(offset));
  if (!image_.program.position_independent()) return low_bits(offset, image_.arch.word_size * 8);
  const Relocation* relocation = image_.program.relocation_at(place);
  return relocation != nullptr && relocation->target != 0
             ? std::optional(relocation->target | (destination.offset() & 1))
             : std::nullopt;
}

Address JumpTables::next_table_after(Address table) {
  if (const auto fresh = transfer_.table_reads().subspan(tables_read_.size()); !fresh.empty()) {
    for (const TableRead& read : fresh) tables_read_.push_back(read.table);
    std::ranges::sort(tables_read_);
  }
  const auto next = std::ranges::upper_bound(tables_read_, table);
  return next == tables_read_.end() ? kEveryAddress.end : *next;
}

// A comparison may be looser than what the compiler knew, and allow more entries than there are.
bool JumpTables::add_checked_targets(const Node& jump, Value destination, uint32_t count,
                                     const State& state, std::vector<JumpTarget>& targets) {
  for (uint32_t index = 0; index < count; ++index) {
    const std::optional<CodeAddress> target = read_target(jump, destination, index);
    if (!target || !image_.is_code(target->address)) return false;
    if (!targets.empty() && targets.back().target == *target) continue;
    const Guess place = weigh_place(jump, target->address);
    // Without FDEs, a cold part is not known for one until the function has been seen to enter it.
    const bool may_be_cold = !graph_.home().is_exact() &&
                             !image_.is_function_start(target->address) &&
                             !state.is_like_entry(image_.arch);
    if (place == Guess::beyond_table && !state.is_like_entry(image_.arch) && !may_be_cold)
      return false;
    if (place == Guess::plausible || (place == Guess::beyond_table && may_be_cold))
      targets.push_back({*target, graph_.region_of(target->address) == nullptr && may_be_cold});
  }
  return true;
}

std::vector<JumpTarget> JumpTables::targets_from_table(const Node& jump, Value destination,
                                                       const State& state, bool is_certain) {
  const TableRead* read =
      destination.is(Kind::table) ? nullptr : &transfer_.table_read(destination);
  const IndexRange range = IndexRange::from_id(read != nullptr ? read->range : destination.id());
  constexpr unsigned kLargestShift = 16;
  if (range.shift > kLargestShift || (read == nullptr && range.count == 0)) return {};
  const Address table = read != nullptr ? read->table : 0;
  const auto end_of = [&](uint32_t count) { return table + (uint64_t{count} << range.shift); };
  Address limit = read != nullptr ? next_table_after(table) : kEveryAddress.end;

  std::vector<JumpTarget> targets;
  uint32_t count = range.count;
  if (range.checked && end_of(count) <= limit &&
      add_checked_targets(jump, destination, count, state, targets)) {
    // What a writable table holds may change.
    for (JumpTarget& each : targets)
      each.is_guess |= !is_certain || (read != nullptr && !image_.program.is_read_only(table));
  } else {
    targets.clear();
    // Without rows, little shows where a table ends. And assembly may index it from 2 or so.
    constexpr uint32_t kMostEntriesWithoutRows = 64;
    constexpr uint32_t kMostUnusedAtStart = 8;
    const bool has_rows = graph_.home().is_exact();
    const uint32_t most = range.count != 0
                              ? range.count
                              : (has_rows ? IndexRange::kMaxCount : kMostEntriesWithoutRows);
    for (count = 0; count < most && end_of(count) < limit; ++count) {
      const std::optional<CodeAddress> target = read_target(jump, destination, count);
      if (target && !targets.empty() && targets.back().target == *target) continue;
      const Guess guess = target ? weigh_guess(jump, *target, state) : Guess::beyond_table;
      const bool may_start_later = !has_rows && targets.empty() && count < kMostUnusedAtStart;
      if (guess == Guess::beyond_table && !may_start_later) break;
      if (guess != Guess::plausible || graph_.is_refuted(jump, *target)) continue;
      // A table in the code ends where its first case starts.
      if (read != nullptr && target->address > table) limit = std::min(limit, target->address);
      targets.push_back({*target, true});
    }
  }
  image_.charge(count);
  if (read != nullptr && image_.is_code(table)) {
    transfer_.data_in_code.push_back(
        {table, end_of(count) + -end_of(count) % image_.arch.instruction_alignment});
  }
  return targets;
}

std::vector<Address> JumpTables::labels() const {
  // Where a function has no bounds, a pointer in data is more likely to be to the next function.
  const Range home = graph_.home().range;
  std::vector<Address> labels;
  if (graph_.home().is_exact())
    labels.assign(image_.pointers_into(home).begin(), image_.pointers_into(home).end());
  for (const Address pointer : transfer_.code_pointers) {
    constexpr uint64_t kLongestWithoutBounds = 1 << 14;
    if (home.contains(pointer) &&
        (graph_.home().is_exact() || pointer - home.begin < kLongestWithoutBounds))
      labels.push_back(pointer);
  }
  std::ranges::sort(labels);
  labels.erase(std::ranges::unique(labels).begin(), labels.end());
  std::erase_if(labels, [&](Address label) {
    return image_.arch.code_address(label).address == home.begin ||
           std::ranges::binary_search(transfer_.data_in_code, label, {}, &Range::begin);
  });
  return labels;
}

std::vector<JumpTarget> JumpTables::guess_among(std::span<const Address> labels, const Node& jump,
                                                const State& state) {
  std::vector<JumpTarget> targets;
  for (const Address label : labels) {
    const CodeAddress target{image_.arch.code_address(label).address, jump.mode};
    if (weigh_guess(jump, target, state) == Guess::plausible)
      targets.push_back({target, true, true});
  }
  return targets;
}

}  // namespace unspool
