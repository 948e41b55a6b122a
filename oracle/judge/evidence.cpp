#include "oracle/judge/evidence.h"

namespace unspool::oracle {
namespace {

bool is_right(const Outcome& outcome) { return (kFrameRules - outcome.right).empty(); }

}  // namespace

Evidence::Evidence(const std::string& path, const ProgramUnderTest& program)
    : binary_(map_file(path)),
      claims_(program.claims_about(binary_.elf().file(), binary_.arch())),
      entries_in_force_(binary_.sources()) {
  for (size_t i = 0; i < binary_.sources().size(); ++i)
    entries_.emplace_back(binary_.sources().subspan(i, 1));
}

void Evidence::weigh(const Replay& replay, const State& state, std::string_view trace) {
  const trace::Site& site = replay.sites()[state.site];
  const std::optional<Address> address = address_of(site.file_offset);
  if (!address) return;
  Visited& visited = visited_[*address];
  visited.size = site.size;
  visited.thumb = site.thumb != 0;
  visited.stated.resize(entries_.size());

  // An unwinder looks up the return address less one.
  const Address looked_up = state.during_call ? *address + site.size - 1 : *address;
  const uint64_t bias = site.pc - *address;
  const std::optional<Extent> entry = entry_at(looked_up);
  const Comparison comparison(
      replay, state, entry ? Range{entry->range.begin + bias, entry->range.end + bias} : Range{});
  if (comparison.truth() == nullptr) return;
  visited.has_truth = true;
  visited.changed |= comparison.truth()->changed;

  const Arch& arch = binary_.arch();
  const RegisterSet registers = arch.callee_saved & arch.general();
  const auto holds_now = [&](const Row& row) {
    return !row.outermost() && (state.during_call || !row.calls_only);
  };
  const Occasion occasion{trace, state.during_call};

  bool stated_is_right = false;
  for (size_t source = 0; source < entries_.size(); ++source) {
    const Row* row = stated_row(looked_up, source);
    if (row == nullptr || !holds_now(*row)) continue;
    const Outcome outcome = comparison.of_row(*row, registers);
    note(visited.stated[source], outcome, *row, comparison, occasion);
    if (binary_.sources()[source] == entry->source) stated_is_right = is_right(outcome);
  }

  const uint32_t opcode = claims_.table.lookup(looked_up);
  const Row& row = table_row(opcode);
  const bool is_repaired = opcode != 0 && row.source == Source::repaired;
  if (opcode == 0 || !row.cfa.is_computed() || (row.outermost() && !is_repaired)) {
    visited.lacks_rule = true;
    visited.lost_rule |= stated_is_right;
    return;
  }
  visited.is_repaired |= is_repaired;
  const Outcome outcome =
      row.outermost() ? Outcome{.wrong = RegisterSet::of(kPc)} : comparison.of_row(row, registers);
  if (row.calls_only && !state.during_call && !is_right(outcome)) {
    visited.lacks_rule = true;
    return;
  }
  if (row.calls_only && !state.during_call) {
    visited.table.outcome.right |= kFrameRules;
    return;
  }
  note(visited.table, outcome, row, comparison, occasion);
  if (!is_right(outcome) || !outcome.untested.empty()) return;
  const Outcome step = comparison.of_step(claims_.table.table(), claims_.table.opcodes()[opcode],
                                          looked_up + bias + (state.during_call ? 1 : 0));
  const RegisterSet astray = (step.wrong | step.untested) & outcome.right;
  if (!astray.empty()) note(visited.step, {.wrong = astray}, row, comparison, occasion);
}

void Evidence::note(Record& record, const Outcome& outcome, const Row& row,
                    const Comparison& comparison, Occasion occasion) const {
  const Arch& arch = binary_.arch();
  for (const Register reg : outcome.wrong - record.outcome.wrong) {
    record.mistakes.push_back(
        {reg,
         fmt::format("{} is {}, but {} has {}; {}in {}", reg == kPc ? "ra" : arch.name_of(reg),
                     comparison.true_rule(reg), name_of(row.source),
                     describe_row(arch, row, reg < kCfa ? RegisterSet::of(reg) : RegisterSet()),
                     occasion.during_call ? "during the call, " : "", occasion.trace)});
  }
  record.outcome |= outcome;
}

std::optional<Address> Evidence::address_of(uint64_t file_offset) const {
  const ElfFile& elf = binary_.elf();
  for (const Segment& segment : elf.loaded_segments()) {
    const uint64_t within = file_offset - (segment.bytes.data() - elf.file().bytes.data());
    if (within < segment.bytes.size()) return segment.range.begin + within;
  }
  return std::nullopt;
}

const Row* Evidence::stated_row(Address address, size_t source) {
  const std::optional<Extent> extent = entry_at(address, source);
  if (!extent) return nullptr;
  const auto [found, is_new] = rows_.try_emplace(extent->entry);
  std::vector<RangedRow>& rows = found->second;
  if (is_new) {
    try {
      extent->source->read_rows(*extent->entry,
                                [&](Range range, const Row& row) { rows.push_back({range, row}); });
    } catch (const Error&) {
      rows.clear();  // a corrupt entry states nothing
    }
  }
  const RangedRow* row = find_containing(rows, address);
  return row == nullptr ? nullptr : &row->row;
}

const Row& Evidence::table_row(uint32_t opcode) {
  const auto [found, is_new] = table_rows_.try_emplace(opcode);
  if (is_new) found->second = claims_.table.row_of(opcode);
  return found->second;
}

}  // namespace unspool::oracle
