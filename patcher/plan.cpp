// A repaired row goes wherever its address has an FDE, since gdb believes .debug_frame and a throw
// believes .eh_frame. Where there is none, it goes into a new FDE in the home section: the one that
// the file's own unwinder reads, or .debug_frame where that is exidx, or cannot be changed.
#include "patcher/plan.h"

#include <set>

#include "base/hash.h"
#include "emulator/repair/repair.h"
#include "formats/object/linked_objects.h"
#include "formats/object/relocation_kinds.h"
#include "formats/unwind/gopclntab.h"
#include "patcher/overlay.h"

namespace unspool {
namespace {

bool is_padding(const Program& program, Range range) {
  const Bytes code = program.code_at(range.begin);
  return code.size() >= range.size() &&
         program.arch().padding_length(code.first(range.size())) == range.size();
}

// The parts of `range` that lie in none of `items`, which have sorted and disjoint ranges.
template <class Items>
void for_each_gap(Range range, const Items& items, size_t first, FunctionRef<void(Range)> visit) {
  for (size_t i = first; i < items.size() && items[i].range.begin < range.end; ++i) {
    if (items[i].range.begin > range.begin) visit({range.begin, items[i].range.begin});
    range.begin = items[i].range.end;
  }
  if (!range.empty()) visit(range);
}

// Debuggers take an FDE for a function, so a second way into a function does not start another.
std::vector<Address> function_starts(const Binary& binary, const Repairs& repairs) {
  std::vector<Address> starts;
  for (const Address start : repairs.starts) {
    const Symbol* symbol = binary.function_at(start);
    if (symbol == nullptr || !symbol->range.contains(start)) starts.push_back(start);
  }
  for (const Symbol& symbol : binary.symbols()) {
    if (symbol.kind == Symbol::Kind::function) starts.push_back(symbol.range.begin);
  }
  for (const RowSource* source : binary.sources()) {
    for (const Entry& entry : source->entries()) starts.push_back(entry.range.begin);
  }
  for (const Segment& code : binary.code()) starts.push_back(code.range.begin);
  std::ranges::sort(starts);
  return starts;
}

// The instructions that each branch relocation of an object covers, by address. A linker may make
// one instruction of RISC-V's two for a call, and a row that began at the second would then come
// too late.
std::vector<Range> find_relocated_branches(const Binary& binary) {
  std::vector<Range> branches;
  if (binary.objects() == nullptr) return branches;
  const RelocationKinds& kinds = relocation_kinds(binary.arch());
  for (const LinkedObjects::Member& member : binary.objects()->members()) {
    for (uint32_t section = 0; section < member.addresses.size(); ++section) {
      if (!member.object.sections()[section].is_code()) continue;
      for (const ObjectRelocation& relocation : member.object.relocations_of(section)) {
        const auto kind = kinds.by_type.find(relocation.type);
        if (kind == kinds.by_type.end() || kind->second.target != RelocationKind::Target::branch)
          continue;
        const Address begin = member.addresses[section] + relocation.offset;
        branches.push_back({begin, begin + kind->second.field->size});
      }
    }
  }
  std::ranges::sort(branches);
  return branches;
}

void find_old_section(const Binary& binary, const ElfFile& holder, SectionPlan& section) {
  const bool is_eh_frame = section.kind == Source::eh_frame;
  if (!is_eh_frame && holder.find_section(".debug_frame") == nullptr &&
      holder.find_section(".zdebug_frame") == nullptr)
    return;
  const RowSource* source = find_source(binary, section.kind);
  if (source == nullptr || &holder != &binary.elf()) {
    section.own_source =
        is_eh_frame ? read_eh_frame(holder) : read_debug_frame(binary.elf(), holder);
    source = section.own_source.get();
  }
  section.source = static_cast<const CfiSource*>(source);
}

class Planner {
 public:
  Planner(const Binary& binary, Destination destination, Plan& plan)
      : binary_(binary),
        arch_(binary.arch()),
        plan_(plan),
        destination_(destination),
        repairs_(repair(binary)),
        starts_(function_starts(binary, repairs_)),
        basis_(entry_basis(arch_)) {
    const bool edits_debug_file =
        destination == Destination::debug_file && binary.debug_file() != nullptr;
    find_old_section(binary, binary.elf(), plan.eh_frame);
    find_old_section(binary, edits_debug_file ? *binary.debug_file() : binary.elf(),
                     plan.debug_frame);
  }

  void run() {
    const bool home_is_eh_frame = destination_ == Destination::same_file && !arch_.throws_by_exidx;
    std::vector<const RowSource*> covering{plan_.eh_frame.source};
    if (!home_is_eh_frame) covering.push_back(plan_.debug_frame.source);
    std::erase(covering, nullptr);
    const EntryMap covered(covering);

    // New FDEs can lend the emulator the confidence to derive a few more, round after round. Each
    // round would add segments, so a file that has had one is changed again only if it is wrong.
    const bool adds_fdes =
        !home_is_eh_frame || binary_.elf().find_section(".program_headers") == nullptr;

    std::array overlays{Overlay(arch_, plan_.eh_frame), Overlay(arch_, plan_.debug_frame)};
    for_each_new_row(covering, [&](Range range, const Row& row, bool is_repaired) {
      if (!adds_fdes && !covered.find(range.begin)) return;
      const auto accepts = [&](Overlay& each) { return !is_repaired || each.accepts(range, row); };
      if (!can_express(arch_, row, basis_.return_column) || !std::ranges::all_of(overlays, accepts))
        return;
      plan_.written.push_back({range, digest_of(arch_, row)});
      for (Overlay& overlay : overlays) {
        if (is_repaired) overlay.lay(range, row);
      }
      for_each_gap(range, covered, covered.first_ending_after(range.begin),
                   [&](Range gap) { add(gap, row); });
    });
    for (Overlay& overlay : overlays) overlay.finish();

    count_functions();
    find_left();
    if (destination_ == Destination::debug_file) move_to_debug_frame();
    std::ranges::move(added_, std::back_inserter(home_is_eh_frame ? plan_.eh_frame.fdes
                                                                  : plan_.debug_frame.fdes));
  }

 private:
  // The repaired rows, and those of a .debug_frame that the home section lacks. Go's functions are
  // left alone: they keep no registers, so a throw that crossed one would resume with wrong values.
  void for_each_new_row(std::span<const RowSource* const> covering,
                        FunctionRef<void(Range, const Row&, bool is_repaired)> visit) const {
    std::vector<const RowSource*> sources;
    std::ranges::copy_if(binary_.sources(), std::back_inserter(sources),
                         [](const RowSource* each) { return !each->follows_c_abi(); });
    const Range go_code = sources.empty() ? Range() : go_text(*sources[0]);
    sources.push_back(repairs_.rows.get());
    const RowSource* spare = find_source(binary_, Source::debug_frame);
    if (spare != nullptr && std::ranges::count(covering, spare) == 0) {
      sources.insert(sources.end(), covering.begin(), covering.end());
      sources.push_back(spare);
    } else {
      spare = nullptr;
    }
    const std::vector<Range> branches = find_relocated_branches(binary_);
    const auto outside_branches = [&](Address address) {
      const auto next = std::ranges::upper_bound(branches, address, {}, &Range::end);
      return next == branches.end() ? address : std::min(address, next->begin);
    };
    const EntryMap in_force(sources);
    for (size_t i = 0; i < in_force.size(); ++i) {
      const Extent extent = in_force[i];
      if (extent.source != repairs_.rows.get() && extent.source != spare) continue;
      extent.source->read_rows(*extent.entry, [&](Range range, const Row& row) {
        range = range.clipped_to(extent.range);
        range = {outside_branches(range.begin), outside_branches(range.end)};
        if (!range.empty() && is_in_file(range.begin) && !go_code.contains(range.begin))
          visit(range, row, extent.source != spare);
      });
    }
  }

  // To read objects as a program, we make up stubs for their imports.
  bool is_in_file(Address address) const {
    return binary_.objects() == nullptr || binary_.objects()->place_of(address);
  }

  Address function_at(Address address) const {
    const auto next = std::ranges::upper_bound(starts_, address);
    return next == starts_.begin() ? address : next[-1];
  }

  void add(Range range, const Row& row) {
    CfiRules rules = basis_.initial;
    express(arch_, row, basis_.return_column, rules);
    const std::optional<SigningKey> key = key_needed_by(row);
    while (!range.empty()) {
      if (!continues_last(range.begin, row)) {
        added_.push_back({.code = range, .basis = basis_, .is_signal_frame = row.signal_frame});
        last_key_.reset();
      }
      // A signal trampoline's FDE starts before it does, on purpose.
      const auto next = std::ranges::upper_bound(starts_, range.begin);
      const bool is_cut = next != starts_.end() && *next < range.end && !row.signal_frame;
      NewFde& fde = added_.back();
      add_step(fde.steps, range.begin, rules);
      range.begin = fde.code.end = is_cut ? *next : range.end;
      if (key) last_key_ = key;
      fde.signs_with_key_b = last_key_ == SigningKey::b;
    }
  }

  bool continues_last(Address address, const Row& row) const {
    if (added_.empty() || added_.back().is_signal_frame != row.signal_frame) return false;
    const std::optional<SigningKey> key = key_needed_by(row);
    const Address end = added_.back().code.end;
    return (!key || !last_key_ || key == last_key_) && function_at(address) < end &&
           is_padding(binary_, {end, address});
  }

  void count_functions() {
    std::set<Address> repaired;
    std::set<Address> added;
    for (const SectionPlan* section : {&plan_.eh_frame, &plan_.debug_frame}) {
      for (const NewFde& fde : section->fdes) repaired.insert(fde.code.begin);
    }
    for (const NewFde& fde : added_) {
      const Address function = function_at(fde.code.begin);
      if (!repaired.contains(function)) added.insert(function);
    }
    plan_.summary.repaired_functions = repaired.size();
    plan_.summary.added_functions = added.size();
  }

  void find_left() {
    std::map<Address, Left> by_function;
    const auto leave = [&](Range range, bool is_wrong) {
      for (Address at = range.begin; at < range.end;) {
        const auto next = std::ranges::upper_bound(starts_, at);
        const Address end = next == starts_.end() ? range.end : std::min(range.end, *next);
        if (is_in_file(at) && !is_padding(binary_, {at, end}))
          by_function.try_emplace(function_at(at), Left{at, is_wrong});
        at = end;
      }
    };
    const auto for_each_unwritten = [&](Range range, FunctionRef<void(Range)> visit) {
      const auto first = first_ending_after(plan_.written, range.begin) - plan_.written.begin();
      for_each_gap(range, plan_.written, first, [&](Range gap) {
        if (!is_padding(binary_, gap)) visit(gap);
      });
    };
    for (const Range range : repairs_.wrong) {
      for_each_unwritten(range, [&](Range gap) {
        plan_.still_wrong.push_back(gap);
        leave(gap, true);
      });
    }
    const EntryMap described(binary_.sources());
    const auto find_bare = [&](Range range) {
      for_each_gap(range, described, described.first_ending_after(range.begin), [&](Range bare) {
        for_each_unwritten(bare, [&](Range gap) { leave(gap, false); });
      });
    };
    std::ranges::for_each(repairs_.code, find_bare);
    // A symbol vouches for code that could not be followed.
    for (const Symbol& symbol : binary_.symbols()) {
      const Address start = symbol.range.begin;
      if (symbol.kind == Symbol::Kind::function && !symbol.range.empty() &&
          !binary_.code_at(start).empty() && !described.find(start) &&
          find_containing(plan_.written, start) == nullptr)
        leave({start, start + 1}, false);
    }
    for (auto& [function, left] : by_function) {
      if (const Symbol* symbol = binary_.function_at(left.address)) left.function = symbol->name;
      plan_.summary.left.push_back(std::move(left));
    }
  }

  // A debugger prefers the debug file's FDE for a function, so that must have all of its rows.
  void move_to_debug_frame() {
    std::vector<const RowSource*> sources{plan_.debug_frame.source};
    std::erase(sources, nullptr);
    const EntryMap described(sources);
    for (NewFde& fde : std::exchange(plan_.eh_frame.fdes, {})) {
      if (described.find(fde.code.begin)) continue;
      const uint64_t return_column = fde.basis.return_column;
      fde.basis = basis_;
      fde.basis.return_column = return_column;
      fde.replaces = nullptr;
      plan_.debug_frame.fdes.push_back(std::move(fde));
    }
  }

  const Binary& binary_;
  const Arch& arch_;
  Plan& plan_;
  Destination destination_;
  Repairs repairs_;
  std::vector<Address> starts_;
  CfiBasis basis_;
  std::vector<NewFde> added_;
  std::optional<SigningKey> last_key_;  // that the last of those needs
};

}  // namespace

const RowSource* find_source(const Program& program, Source kind) {
  const auto found = std::ranges::find(program.sources(), kind, &RowSource::kind);
  return found == program.sources().end() ? nullptr : *found;
}

std::vector<const NewFde*> SectionPlan::all_fdes() const {
  std::vector<const NewFde*> all;
  for (const NewFde& fde : fdes) all.push_back(&fde);
  return all;
}

uint64_t digest_of(const Arch& arch, const Row& row) {
  if (row.outermost()) return 0;
  std::array<Location, kMaxRegisters + 2> rules{row.cfa, row.ra};
  size_t count = 2;
  for (const Register reg : arch.callee_saved | RegisterSet::of(kSp)) rules[count++] = row[reg];
  const std::array<bool, 3> flags{row.signal_frame, row.signed_ra,
                                  key_needed_by(row) == SigningKey::b};
  return hash_bytes(bytes_of(std::span(rules).first(count)), hash_bytes(bytes_of(flags)));
}

Plan plan_repairs(const Binary& binary, Destination destination) {
  Plan plan;
  Planner(binary, destination, plan).run();
  return plan;
}

}  // namespace unspool
