#include "emulator/jump_tables.h"

#include "emulator/rules.h"

namespace unspool {

using Kind = Value::Kind;

JumpTables::JumpTables(const Image& image, Decoder& decoder, const Graph& graph, Machine& machine, StatedRows& rows)
    : image_(image), decoder_(decoder), graph_(graph), machine_(machine), rows_(rows) {}

bool JumpTables::starts_instruction(const Region& region, CodeAddress target) {
  // Only where instructions have any length can a sweep tell, and only there is it free of data.
  if (image_.arch.has_thumb || !region.is_exact()) return target.address % image_.arch.instruction_alignment == 0;
  if (swept_ != region.range) {
    swept_ = region.range;
    boundaries_.assign(swept_.size(), false);
    for (Cursor cursor(decoder_, image_.elf, {swept_.begin}); cursor.position().address < swept_.end;) {
      boundaries_[cursor.next().address - swept_.begin] = true;
    }
  }
  return boundaries_[target.address - swept_.begin];
}

JumpTables::Guess JumpTables::judge_guess(const Node& jump, CodeAddress target, const State& state) {
  const Region* explored = graph_.region_of(target.address);
  const Region region = explored != nullptr ? *explored : image_.region_at(target.address);
  if (explored == nullptr) {
    // Compilers point the cases that cannot happen at the end of the function, or at an empty part.
    if (target.address == graph_.region_of(jump.address)->range.end || image_.is_unreachable_label(target.address)) return Guess::unused;
    const RangedRow* first = region.is_exact() ? rows_.at(region.range.begin) : nullptr;
    const bool is_cold_part = first != nullptr && !is_entry_row(image_.arch, first->row);
    if (!is_cold_part) return Guess::beyond_table;
  }
  if (!starts_instruction(region, target)) return Guess::beyond_table;
  const RangedRow* stated = rows_.at(target.address);
  const RegisterSet registers = image_.follows_c_abi(target.address) ? image_.arch.callee_saved : RegisterSet();
  if (stated == nullptr || row_fits(state, stated->row, registers)) return Guess::plausible;
  return explored != nullptr ? Guess::unused : Guess::beyond_table;
}

std::optional<Address> JumpTables::read_entry(Value destination, uint32_t index) const {
  if (destination.is(Kind::table)) {
    return image_.address_at(destination.offset() + (int64_t{index} << IndexRange::of(destination).shift));
  }
  const TableRead& read = machine_.table_read(destination);
  const Address place = read.table + (uint64_t{index} << IndexRange::of({Kind::index, read.range, 0}).shift);
  const Bytes bytes = image_.elf.bytes_at(place);
  if (bytes.size() < read.size || !std::has_single_bit(read.size)) return std::nullopt;
  const uint64_t stored = ByteReader(bytes).sized(read.size);
  const uint64_t offset = ((read.is_signed != 0 ? sign_extend(stored, read.size * 8) : stored) << read.shift) + destination.offset();
  if (read.has_base != 0) return image_.address_at(static_cast<int64_t>(offset));
  if (!image_.elf.position_independent()) return low_bits(offset, image_.arch.word_size * 8);
  const Relocation* relocation = image_.elf.relocation_at(place);
  return relocation != nullptr && relocation->target != 0 ? std::optional(relocation->target) : std::nullopt;
}

Address JumpTables::next_table_after(Address table) const {
  Address next = kEveryAddress.end;
  for (const TableRead& other : machine_.table_reads()) {
    if (other.table > table) next = std::min(next, other.table);
  }
  return next;
}

std::vector<JumpTarget> JumpTables::targets_from_table(const Node& jump, Value destination, const State& state, bool is_certain) {
  const TableRead* read = destination.is(Kind::table) ? nullptr : &machine_.table_read(destination);
  const IndexRange range = IndexRange::of(read ? Value(Kind::index, read->range, 0) : destination);
  if (range.shift > 16 || (!read && range.count == 0)) return {};
  // What a writable table holds may change.
  is_certain = is_certain && range.checked && (!read || image_.elf.is_read_only(read->table));

  std::vector<JumpTarget> targets;
  Address table_end = read && !range.checked ? next_table_after(read->table) : kEveryAddress.end;
  uint32_t index = 0;
  for (; index < (range.count != 0 ? range.count : IndexRange::kMaxCount); ++index) {
    if (read && read->table + (uint64_t{index} << range.shift) >= table_end) break;
    const std::optional<Address> pointer = read_entry(destination, index);
    if (!pointer && range.checked) continue;
    const CodeAddress target = jump->keeps_mode ? CodeAddress{pointer.value_or(0) & ~Address{1}, jump.thumb}
                                                : image_.code_address(pointer.value_or(0));
    // A table of other functions, as for a tail call, is not part of this one.
    const bool stays = graph_.region_of(target.address) != nullptr || !state.is_like_entry(image_.arch);
    const bool is_unused = target.address == graph_.region_of(jump.address)->range.end || image_.is_unreachable_label(target.address);
    if (is_certain) {
      if (stays && !is_unused && image_.is_code(target.address)) targets.push_back({target, false});
      continue;
    }
    const Guess guess = pointer ? judge_guess(jump, target, state) : Guess::beyond_table;
    if (guess == Guess::beyond_table && !range.checked) break;
    if (guess != Guess::plausible) continue;
    // A table in the code ends where its first case starts.
    if (read && target.address > read->table && !range.checked) table_end = std::min(table_end, target.address);
    targets.push_back({target, true});
  }
  if (read && image_.is_code(read->table)) {
    const Address end = read->table + (uint64_t{index} << range.shift);
    machine_.data_in_code.push_back({read->table, end + -end % image_.arch.instruction_alignment});
  }
  return targets;
}

std::vector<JumpTarget> JumpTables::labels_for(const Node& jump, const State& state) {
  const Range home = graph_.home().range;
  const std::span<const Address> in_data = image_.pointers_into(home);
  std::vector<Address> labels(in_data.begin(), in_data.end());
  std::ranges::copy_if(machine_.code_pointers, std::back_inserter(labels), [&](Address each) { return home.contains(each); });
  std::ranges::sort(labels);
  labels.erase(std::ranges::unique(labels).begin(), labels.end());

  std::vector<JumpTarget> targets;
  for (const Address label : labels) {
    const CodeAddress target = image_.code_address(label);
    const bool is_data = std::ranges::any_of(machine_.data_in_code, [&](Range data) { return data.contains(label); });
    if (target.address == home.begin || target.thumb != jump.thumb || is_data) continue;
    if (judge_guess(jump, target, state) == Guess::plausible) targets.push_back({target, true});
  }
  return targets;
}

}  // namespace unspool
