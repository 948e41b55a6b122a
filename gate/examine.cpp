#include "gate/examine.h"

#include <map>
#include <set>

#include "emulator/explain/code_hash.h"
#include "gate/authors.h"
#include "gate/fingerprint.h"
#include "gate/object_places.h"
#include "gate/out_of_reach.h"

namespace unspool {
namespace {

Address begin_of(const CheckedFunction& function) { return function.range.begin; }

// Go describes each function twice, in its own table and in .debug_frame. It counts once, with the
// worse verdict.
void merge_go_functions(std::vector<CheckedFunction>& functions) {
  std::vector<CheckedFunction> merged;
  for (const CheckedFunction& function : functions) {
    CheckedFunction* last = merged.empty() ? nullptr : &merged.back();
    const bool is_twin =
        last != nullptr && last->range.begin == function.range.begin &&
        (last->source == Source::gopclntab) != (function.source == Source::gopclntab);
    if (is_twin) {
      last->verdict = std::min(last->verdict, function.verdict);
    } else {
      merged.push_back(function);
    }
  }
  functions = std::move(merged);
}

// Of a fault that both have, the one in Go's own table is kept, since that survives stripping.
void merge_go_faults(std::deque<Diagnosis>& faults) {
  const auto key_of = [](const Diagnosis& each) {
    return std::tuple(each.fault.first.range.begin, each.fault.first.cause, each.fault.first.reg);
  };
  std::set<decltype(key_of(faults[0]))> in_go_table;
  for (const Diagnosis& each : faults) {
    if (each.fault.source == Source::gopclntab) in_go_table.insert(key_of(each));
  }
  std::erase_if(faults, [&](const Diagnosis& each) {
    return each.fault.source != Source::gopclntab && in_go_table.contains(key_of(each));
  });
}

// Those with rows and those without, by address.
std::vector<CheckedFunction> all_functions(const Diagnoses& diagnoses) {
  std::vector<CheckedFunction> functions = diagnoses.functions;
  for (const Diagnosis& each : diagnoses.faults) {
    if (each.fault.verdict() == Verdict::no_cfi)
      functions.push_back({each.fault.function, Verdict::no_cfi, {}});
  }
  std::ranges::stable_sort(functions, {}, begin_of);
  merge_go_functions(functions);
  return functions;
}

std::vector<Range> without_overlaps(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  Address covered = 0;
  for (Range& range : ranges) {
    range = {std::max(range.begin, covered), std::max(range.end, covered)};
    covered = range.end;
  }
  return ranges;
}

uint64_t bytes_covered(std::vector<Range> ranges) {
  uint64_t bytes = 0;
  for (const Range range : without_overlaps(std::move(ranges))) bytes += range.size();
  return bytes;
}

std::vector<Range> ranges_of(const Fault& fault) {
  std::vector<Range> ranges{fault.first.range};
  for (const Finding& other : fault.others) ranges.push_back(other.range);
  return ranges;
}

// Of gcc, up to version 12 at least.
bool describes_c_by_default(const Arch& arch) {
  return arch.name != "arm" && arch.name != "riscv64";
}

class Examiner {
 public:
  Examiner(const Binary& binary, const ExamineOptions& options)
      : binary_(binary),
        options_(options),
        diagnoses_(diagnose(binary, options.check)),
        functions_(all_functions(diagnoses_)),
        lines_(binary, options.debug),
        authors_(binary, functions_, lines_),
        decoder_(binary) {}

  std::vector<CheckedFile> run() {
    make_parts();
    for (const CheckedFunction& function : functions_) {
      if (enter_part_at(function.range.begin)) count(function);
    }
    merge_go_faults(diagnoses_.faults);
    count_records();
    if (const std::optional<Fault> fault = rows_out_of_reach(binary_);
        fault && options_.check.table == nullptr) {
      diagnoses_.faults.insert(diagnoses_.faults.begin(), Diagnosis{*fault});
      ++parts_[0].file.summary.no_cfi;
    }
    // Each makes room for its report, as there may be a million.
    for (; !diagnoses_.faults.empty(); diagnoses_.faults.pop_front()) {
      Diagnosis& diagnosis = diagnoses_.faults.front();
      if (enter_part_at(diagnosis.fault.function.begin)) add(std::move(diagnosis));
    }

    // The members of an archive end up in one program.
    const bool has_rows =
        std::ranges::any_of(parts_, [](const Part& each) { return each.file.has_rows; });
    std::vector<CheckedFile> files;
    for (Part& part : parts_) {
      Coverage& coverage = part.file.coverage;
      coverage.bytes = bytes_covered(std::move(part.counted_code));
      coverage.unwindable_bytes =
          coverage.bytes - std::min(coverage.bytes, bytes_covered(std::move(part.lost_code)));
      part.file.has_rows = has_rows;
      files.push_back(std::move(part.file));
    }
    return files;
  }

 private:
  // The file, or one member of it.
  struct Part {
    CheckedFile file;
    std::vector<Range> counted_code{};
    std::vector<Range> lost_code{};
  };

  void make_parts() {
    const auto add_part = [&](const File& file) -> CheckedFile& {
      parts_.push_back({{file.path, file.member, &binary_.arch()}});
      parts_.back().file.is_selected = selects_everything();
      parts_.back().file.has_rows = false;
      return parts_.back().file;
    };
    if (binary_.objects() == nullptr) {
      CheckedFile& file = add_part(binary_.file());
      for (const Segment& code : binary_.code()) file.code.push_back(code.range);
      return;
    }
    for (const LinkedObjects::Member& member : binary_.objects()->members()) {
      Range offsets;
      for (const ObjectSection& section : member.object.sections()) {
        if (section.is_code()) offsets.end = std::max(offsets.end, section.range.end);
      }
      add_part(member.object.file()).code = {offsets};
    }
  }

  // Returns false for the stubs that were made up for an object's imports.
  bool enter_part_at(Address address) {
    part_ = parts_.data();
    if (binary_.objects() == nullptr) return true;
    const std::optional<LinkedObjects::Place> place = binary_.objects()->place_of(address);
    if (place) part_ = &parts_[place->member];
    return place || binary_.code_at(address).empty();
  }

  void count_records() {
    const CheckSummary& all = diagnoses_.summary;
    if (parts_.size() == 1) {
      parts_[0].file.summary.records = all.records;
      parts_[0].file.summary.wrong_records = all.wrong_records;
      parts_[0].file.summary.unproven_records = all.unproven_records;
    }
    if (parts_.size() == 1 || all.records == 0) return;
    std::map<Address, Verdict> verdicts;
    for (const Diagnosis& each : diagnoses_.faults) {
      if (!is_about_stack_map(each.fault.first.cause)) continue;
      const auto lower = [&](const Finding& finding) {
        Verdict& known = verdicts.try_emplace(finding.range.begin, Verdict::unproven).first->second;
        known = std::min(known, each.fault.verdict());
      };
      lower(each.fault.first);
      std::ranges::for_each(each.fault.others, lower);
    }
    // A return address may be just past its section.
    for (const auto& record : read_stack_map(binary_).records) {
      if (enter_part_at(record.address - 1)) ++part_->file.summary.records;
    }
    for (const auto& [address, verdict] : verdicts) {
      if (!enter_part_at(address) && !enter_part_at(address - 1)) continue;
      CheckSummary& summary = part_->file.summary;
      ++(verdict == Verdict::wrong ? summary.wrong_records : summary.unproven_records);
    }
  }

  bool selects_everything() const {
    return options_.selection == nullptr || options_.selection->is_everything();
  }

  // Start-up code and stubs count against nobody, unless the user asks about them.
  bool is_exempt(Range function) {
    // Only the linker's named stubs need a symbol to be known, and they are tiny.
    constexpr uint64_t kLargestVeneer = 32;
    const Symbol* symbol =
        function.size() <= kLargestVeneer ? binary_.function_at(function.begin) : nullptr;
    if (!authors_.is_toolchain(function, symbol)) return false;
    return selects_everything() ||
           !options_.selection->asks_for(authors_.author_of(function, symbol).origin);
  }

  // `line` is that of a finding, if this is about one.
  bool is_selected(Range function, const Symbol* symbol, const std::optional<SourceLine>& line) {
    if (selects_everything()) return true;
    Selection& selection = *options_.selection;
    const Author author = authors_.author_of(function, symbol);
    std::vector<std::string> spellings;
    if (selection.has_patterns()) {
      for (const Symbol& alias : symbols_at(symbol))
        Selection::add_spellings_of_name(alias.name, spellings);
      selection.add_spellings_of_path(part_->file.member, spellings);
      if (!part_->file.member.empty()) spellings.push_back("/" + part_->file.member);
      selection.add_spellings_of_path(author.source, spellings);
      if (const auto unit = lines_.unit_at(function.begin))
        selection.add_spellings_of_path(unit->name, spellings);
      for (const auto& each : {lines_.at(function.begin), line}) {
        if (each) selection.add_spellings_of_path(each->file, spellings);
      }
    }
    const bool selects = selection.selects(spellings, author.origin);
    part_->file.is_selected |= selects;
    return selects;
  }

  std::span<const Symbol> symbols_at(const Symbol* symbol) const {
    if (symbol == nullptr) return {};
    return std::ranges::equal_range(binary_.symbols(), symbol->range.begin, {},
                                    [](const Symbol& each) { return each.range.begin; });
  }

  void count(const CheckedFunction& function) {
    const bool has_rows = function.verdict != Verdict::no_cfi;
    const bool exempt = is_exempt(function.range);
    // A linker describes its stubs whatever it is given, and some start-up files have rows. Where
    // C code has none by default, a program whose entry point has its own has lost nothing.
    const std::optional<Address> entry = binary_.entry_point();
    const bool is_as_built =
        !describes_c_by_default(binary_.arch()) && entry && function.range.contains(*entry);
    part_->file.has_rows |= has_rows && (!exempt || is_as_built);
    if (!selects_everything() &&
        !is_selected(function.range, binary_.function_at(function.range.begin), std::nullopt)) {
      return;
    }
    if (has_rows) {
      part_->file.summary.add_function(function.verdict);
    } else {
      ++part_->file.summary.no_cfi;
    }
    if (exempt) return;
    ++part_->file.coverage.functions;
    const bool is_proved = function.verdict == Verdict::proved || function.verdict == Verdict::note;
    if (is_proved) ++part_->file.coverage.proved_functions;
    part_->counted_code.push_back(function.range);
  }

  uint32_t count_calls(const Diagnosis& diagnosis, uint32_t most) {
    const Fault& fault = diagnosis.fault;
    const Mode mode = diagnosis.symbol == nullptr ? fault.first.mode : diagnosis.symbol->mode;
    uint32_t calls = 0;
    decoder_.trim();
    for (const Range range : without_overlaps(ranges_of(fault))) {
      for (Cursor cursor(decoder_, binary_, {range.begin, mode});
           calls < most && cursor.position().address < range.end;) {
        if (cursor.next()->flow == Flow::call) ++calls;
      }
    }
    return calls;
  }

  uint64_t code_hash_of(const Diagnosis& diagnosis) {
    if (diagnosis.code_hash) return *diagnosis.code_hash;
    const Fault& fault = diagnosis.fault;
    if (fault.first.cause == Cause::corrupt_stack_map) return 0;
    const auto [known, is_new] = code_hashes_.try_emplace({fault.function, fault.first.mode});
    decoder_.trim();
    if (is_new) known->second = code_hash(decoder_, binary_, fault.function, fault.first.mode);
    return known->second;
  }

  // The directives amend the row that the source has reached, so they go after any that it has
  // there: just before the first instruction that is affected. But a line may be a macro of many
  // instructions, and then no edit beside it is in the right place.
  void place_new_lines(const Diagnosis& diagnosis, Explanation& explanation) {
    if (explanation.new_lines.empty()) return;
    const Address boundary = diagnosis.fault.first.range.begin;
    const std::optional<SourceLine> line = lines_.at(boundary);
    const std::optional<SourceLine> previous = lines_.at(boundary - 1);
    if (line && explanation.line &&
        (!previous || (previous->file == line->file && previous->line < line->line))) {
      explanation.new_lines_before = line->line;
    } else {
      explanation.new_lines.clear();
    }
  }

  void add(Diagnosis diagnosis) {
    Fault& fault = diagnosis.fault;
    const Verdict verdict = fault.verdict();
    if (verdict == Verdict::no_cfi) fault.first.at_call = count_calls(diagnosis, 1) > 0;
    Explanation explanation = put_into_words(binary_.arch(), diagnosis);
    ReportedFault reported{};
    if (verdict != Verdict::note) explanation.line = lines_.at(diagnosis.culprit);
    place_new_lines(diagnosis, explanation);
    reported.fingerprint = fingerprint_of(binary_.arch(), diagnosis, explanation);
    if (options_.is_for_baseline) {
      reported.code_fingerprint =
          code_fingerprint_of(binary_.arch(), fault, explanation, code_hash_of(diagnosis));
      // A stack map's finding is at a return address, where there is nothing to decode.
      const bool is_countable = verdict == Verdict::no_cfi || fault.first.is_wrong_rule();
      if (fault.first.at_call)
        reported.calls = std::max(is_countable ? count_calls(diagnosis, UINT32_MAX) : 0, 1U);
    }

    // A plain label has no size, and so names only the start of its function.
    const Symbol* symbol = diagnosis.symbol;
    if (symbol == nullptr) symbol = binary_.function_at(fault.function.begin);
    if (symbol != nullptr) {
      reported.function = symbol->name;
      reported.function_address = symbol->range.begin;
    }
    reported.author = authors_.author_of(fault.function, symbol);
    const bool exempt = fault.first.cause != Cause::out_of_reach && is_exempt(fault.function);
    reported.is_incidental = exempt && verdict != Verdict::wrong;

    // Damage that has no address may be anybody's, as may a finding that stands for the whole file.
    const bool is_placeless =
        binary_.code_at(fault.function.begin).empty() || fault.first.cause == Cause::out_of_reach;
    const bool selected = is_placeless || is_selected(fault.function, symbol, explanation.line);
    part_->file.is_selected |= selected;
    const bool is_lost = verdict == Verdict::no_cfi ||
                         (verdict == Verdict::wrong && !is_about_stack_map(fault.first.cause));
    if (selected && is_lost && !exempt)
      std::ranges::copy(ranges_of(fault), std::back_inserter(part_->lost_code));
    reported.fault = std::move(fault);
    if (binary_.objects() != nullptr) restate_in_section(*binary_.objects(), reported, explanation);
    std::shared_ptr<const Explanation>& latest =
        latest_words_.at(reported.fault.first.at_call ? 1 : 0);
    if (!latest || *latest != explanation)
      latest = std::make_shared<Explanation>(std::move(explanation));
    reported.explanation = latest;
    (selected ? part_->file.faults : part_->file.unselected).push_back(std::move(reported));
  }

  const Binary& binary_;
  const ExamineOptions& options_;
  Diagnoses diagnoses_;
  std::vector<CheckedFunction> functions_;
  SourceLines lines_;
  Authors authors_;
  Decoder decoder_;
  std::map<std::pair<Range, Mode>, uint64_t> code_hashes_;
  std::array<std::shared_ptr<const Explanation>, 2> latest_words_;  // between calls, and at one
  std::vector<Part> parts_;
  Part* part_ = nullptr;  // the one in hand
};

}  // namespace

std::vector<CheckedFile> examine(const Binary& binary, const ExamineOptions& options) {
  return Examiner(binary, options).run();
}

}  // namespace unspool
