// From the findings of every function to a verdict on every entry.
//
// Discovery analyses code, not entries, since one function may span several, and one entry hold
// several functions. Here each entry collects the findings that lie in it. It is proved only if it
// has none, and all its code was reached. Findings that have one cause become one fault.
#include "emulator/check/check.h"

#include "emulator/check/function_check.h"
#include "emulator/check/stack_maps.h"

namespace unspool {
namespace {

// Joins the findings of one register that follow each other, as different blocks reported them.
std::vector<Finding> join_runs(const Image& image, std::vector<Finding> findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& each) {
    return std::tuple(each.cause, each.reg, each.range.begin, each.during_call);
  });
  std::vector<Finding> runs;
  for (Finding& finding : findings) {
    Finding* last = runs.empty() ? nullptr : &runs.back();
    if (last == nullptr || last->cause != finding.cause || last->reg != finding.reg ||
        image.past_padding(last->range.end, finding.range.begin) < finding.range.begin) {
      runs.push_back(std::move(finding));
      continue;
    }
    // A rule that the call itself spoils first gives a wrong value at the instruction after it.
    const bool at_call = last->at_call || finding.at_call;
    const uint64_t history = last->history | finding.history;
    if (last->during_call && !finding.during_call && finding.range.begin >= last->range.end)
      *last = finding;
    last->range.end = std::max(last->range.end, finding.range.end);
    last->at_call = at_call;
    last->history = history;
  }
  return runs;
}

bool have_one_cause(const Finding& a, const Finding& b) {
  if (a.cause != b.cause) return false;
  if (a.cause != Cause::wrong_value || a.range.begin == b.range.begin) return true;
  // A helper with a convention of its own uses several registers without saving them.
  const auto is_unsaved = [](const Finding& each) {
    return each.is_about_unsaved_register() &&
           each.actual.rule_for(each.reg).kind != Location::Kind::memory;
  };
  if (is_unsaved(a) && is_unsaved(b)) return true;
  return a.reg == b.reg && a.stated == b.stated &&
         a.actual.rule_for(a.reg) == b.actual.rule_for(b.reg);
}

std::vector<Fault> group_by_cause(std::vector<Finding> runs, Range function, Source source) {
  constexpr size_t kMaxFaultsToCompare = 64;
  std::ranges::stable_sort(runs, {}, [](const Finding& each) {
    return std::tuple(each.range.begin, each.reg != kCfa, each.reg != kPc);
  });
  std::vector<Fault> faults;
  for (Finding& run : runs) {
    const auto recent = faults | std::views::reverse | std::views::take(kMaxFaultsToCompare);
    const auto same = std::ranges::find_if(recent, [&](const Fault& fault) {
      return have_one_cause(fault.first, run) ||
             (!fault.others.empty() && have_one_cause(fault.others.back(), run));
    });
    // What goes on from another fault's stretch is listed, or that stretch would seem to end there.
    const bool goes_on = run.is_wrong_rule() && run.reg == kCfa && !faults.empty() &&
                         faults.back().first.reg == kPc &&
                         faults.back().first.range.end == run.range.begin;
    if (same == recent.end() || goes_on) {
      faults.push_back({std::move(run), function, source});
      continue;
    }
    same->first.at_call |= run.at_call;
    if (run.range.begin == same->first.range.begin)
      same->first.range.end = std::max(same->first.range.end, run.range.end);
    same->others.push_back(std::move(run));
  }
  return faults;
}

class Checker {
 public:
  Checker(const Program& program, const CheckOptions& options)
      : image_(program), options_(options) {
    sources_.assign(program.sources().begin(), program.sources().end());
    if (options.table != nullptr) sources_.assign({options.table});
    for (const Range range : program.stub_sections()) plts_.push_back({range, {}});
    plan_.calls_only = options.calls_only;
    for (const RowSource*& source : sources_) {
      const bool is_all_there_is = options.table == nullptr && sources_.size() == 1;
      const EntryMap* extents =
          is_all_there_is ? &image_.extents : &own_extents_.emplace_back(std::span(&source, 1));
      plan_.tables.push_back(
          {extents, options.table != nullptr ? options.tracked : program.arch().callee_saved});
    }
  }

  Report run() {
    found_ = discover(image_, checking(image_, plan_));
    for (const Function& function : found_.functions) roots_.push_back(function.root.start);
    std::ranges::sort(roots_);
    found_.free_functions();
    std::ranges::stable_sort(found_.findings, {},
                             [](const Finding& each) { return each.range.begin; });
    known_ = found_.code;
    known_.insert(known_.end(), found_.data.begin(), found_.data.end());
    image_.join_ranges(known_);
    add_stack_map_faults();
    for (size_t table = 0; table < sources_.size(); ++table) check_source(table);
    add_code_without_rows();
    std::ranges::stable_sort(report_.faults, {},
                             [](const Fault& each) { return each.first.range.begin; });
    return std::move(report_);
  }

 private:
  void add_stack_map_faults() {
    CheckSummary& summary = report_.summary;
    StackMap map;
    try {
      map = options_.stack_map ? options_.stack_map() : read_stack_map(image_.program);
    } catch (const Error& error) {
      const auto sections = image_.program.stack_map_sections();
      const Range range = sections.empty() ? Range{0, 1} : sections[0].range;
      report_.faults.push_back({{range, Cause::corrupt_stack_map}, range, {}, {}, error.what()});
      return;
    }
    summary.records = map.records.size();
    report_.faults = check_stack_map(image_, map);
    std::map<Address, Verdict> by_address;
    for (const Fault& fault : report_.faults) {
      const auto lower = [&](std::map<Address, Verdict>& verdicts, Address address) {
        Verdict& verdict = verdicts.try_emplace(address, fault.verdict()).first->second;
        verdict = std::min(verdict, fault.verdict());
      };
      lower(record_verdicts_, fault.function.begin);
      lower(by_address, fault.first.range.begin);
      for (const Finding& other : fault.others) lower(by_address, other.range.begin);
    }
    for (const auto& [address, verdict] : by_address)
      ++(verdict == Verdict::wrong ? summary.wrong_records : summary.unproven_records);
  }

  void check_source(uint8_t table) {
    constexpr size_t kEntriesPerTask = 256;
    const RowSource& source = *sources_[table];
    const std::vector<Entry>& entries = source.entries();
    std::vector<std::vector<Fault>> faults(entries.size());
    parallel_for((entries.size() + kEntriesPerTask - 1) / kEntriesPerTask,
                 [&](size_t task, unsigned /*worker*/) {
                   StatedRows rows(*plan_.tables[table].extents);
                   for (size_t i = task * kEntriesPerTask;
                        i < std::min(entries.size(), (task + 1) * kEntriesPerTask); ++i) {
                     faults[i] = check_entry(table, entries[i], rows);
                   }
                 });
    for (const Damage& damage : source.damage()) {
      const Range range{damage.address, damage.address + 1};
      faults.push_back({{{range, Cause::corrupt_entry}, range, source.kind(), {}, damage.reason}});
    }
    for (size_t i = 0; i < faults.size(); ++i) {
      std::vector<Fault>& of_entry = faults[i];
      const auto of_records = i < entries.size() ? record_verdicts_.find(entries[i].range.begin)
                                                 : record_verdicts_.end();
      Verdict worst = of_records == record_verdicts_.end() ? Verdict::proved : of_records->second;
      for (const Fault& fault : of_entry) worst = std::min(worst, fault.verdict());
      report_.summary.add_function(worst);
      const Range range = i < entries.size() ? entries[i].range : of_entry[0].function;
      report_.functions.push_back({range, worst, source.kind()});
      std::ranges::move(of_entry, std::back_inserter(report_.faults));
    }
  }

  std::vector<Fault> check_entry(uint8_t table, const Entry& entry, StatedRows& rows) const {
    const RowSource& source = *sources_[table];
    std::vector<Range> exempt;  // rows that hold whatever the code does
    bool has_signal_rows = false;
    bool is_calls_only = options_.calls_only;
    Source kind = source.kind();
    try {
      source.read_rows(entry, [&](Range range, const Row& row) {
        if (row.outermost() || row.moved().contains(kSp)) exempt.push_back(range);
        has_signal_rows |= row.signal_frame;
        is_calls_only |= row.calls_only;
        kind = row.source;
      });
    } catch (const Error& error) {
      return {{{entry.range, Cause::corrupt_entry},
               entry.range,
               kind,
               {},
               describe_corrupt_entry(kind, entry.range.begin, error)}};
    }
    if (has_signal_rows || (!is_calls_only && starts_with_trampoline(image_, entry.range))) {
      rows.trim(entry.range.begin);
      if (auto findings =
              check_trampoline(image_, rows, entry.range, plan_.tables[table].registers)) {
        for (Finding& finding : *findings) finding.table = table;
        return group_by_cause(std::move(*findings), entry.range, kind);
      }
    }

    std::vector<Finding> findings;
    const auto begin_of = [](const Finding& each) { return each.range.begin; };
    auto next = std::ranges::lower_bound(found_.findings, entry.range.begin, {}, begin_of);
    for (; next != found_.findings.end() && next->range.begin < entry.range.end; ++next) {
      if (next->reg == kNoRegister || next->table == table)
        findings.emplace_back(*next).table = table;
    }
    for (const Range hole : image_.holes_in(entry.range, known_)) {
      for (const Range part : image_.holes_in(hole, exempt)) {
        if (!is_calls_only || may_hold_calls(part))
          findings.push_back({part, Cause::unreached_code});
      }
    }
    std::erase_if(findings, [&](const Finding& finding) {
      return finding.reg == kNoRegister && image_.holes_in(finding.range, exempt).empty();
    });

    if (findings.empty()) return {};
    return group_by_cause(join_runs(image_, std::move(findings)), entry.range, kind);
  }

  // Rows that promise nothing between calls cannot be wrong in a stray word of a literal pool.
  bool may_hold_calls(Range range) const { return range.size() > image_.arch.word_size; }

  void add_code_without_rows() {
    std::vector<Range> described;
    for (const RowSource* source : sources_) {
      for (const Entry& entry : source->entries()) described.push_back(entry.range);
    }
    image_.join_ranges(described);
    // A symbol vouches for code that could not be followed.
    std::vector<Range> named;
    for (const Symbol& symbol : image_.program.symbols()) {
      if (symbol.kind != Symbol::Kind::function || !image_.is_code(symbol.range.begin)) continue;
      const Range extent = symbol.range.clipped_to(
          find_containing(image_.program.code(), symbol.range.begin)->range);
      if (!extent.empty()) named.push_back(extent);
    }
    image_.join_ranges(named);
    std::vector<Range> code = found_.code;
    for (const Range extent : named) {
      for (const Range range : image_.holes_in(extent, found_.data)) code.push_back(range);
    }
    image_.join_ranges(code);
    for (const Range range : code) {
      for (const Range bare : image_.holes_in(range, described)) add_stretches(bare);
    }
  }

  // One finding for each function, without the padding that follows it.
  void add_stretches(Range bare) {
    while (!bare.empty()) {
      auto next = std::ranges::upper_bound(found_.starts, bare.begin);
      // The stubs of a PLT are one stretch.
      const Segment* plt = find_containing(plts_, bare.begin);
      const Address end =
          plt != nullptr ? std::min(plt->range.end, bare.end)
                         : (next == found_.starts.end() ? bare.end : std::min(*next, bare.end));
      const Range function{bare.begin, without_final_padding({bare.begin, end})};
      if (!function.empty()) {
        report_.faults.push_back(
            {{function, Cause::no_rows, mode_at(function.begin)}, function, std::nullopt});
        ++report_.summary.no_cfi;
      }
      bare.begin = end;
    }
  }

  // That of the nearest function which starts at or before `address`.
  Mode mode_at(Address address) const {
    const auto next = std::ranges::upper_bound(roots_, address, {}, &CodeAddress::address);
    return next == roots_.begin() ? Mode::standard : next[-1].mode;
  }

  Address without_final_padding(Range range) const {
    const auto ends = std::ranges::upper_bound(found_.ends, range.end);
    for (auto end = ends; end != found_.ends.begin() && end[-1] > range.begin; --end) {
      if (image_.past_padding(end[-1], range.end) < range.end) break;
      range.end = end[-1];
    }
    return range.end;
  }

  Image image_;
  const CheckOptions& options_;
  std::vector<const RowSource*> sources_;
  std::deque<EntryMap> own_extents_;
  CheckPlan plan_;
  Discovery found_;
  std::vector<Range> known_;
  std::map<Address, Verdict> record_verdicts_;  // the worst, by the start of the function
  std::vector<Segment> plts_;                   // by address
  std::vector<CodeAddress> roots_;              // of the functions found, sorted
  Report report_;
};

}  // namespace

void CheckSummary::add_function(Verdict verdict) {
  ++functions;
  switch (verdict) {
    case Verdict::wrong: ++wrong; break;
    case Verdict::unproven: ++unproven; break;
    default: ++proved;
  }
}

Report check(const Program& program, const CheckOptions& options) {
  return Checker(program, options).run();
}

}  // namespace unspool
