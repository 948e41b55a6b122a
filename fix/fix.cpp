// One round traces the sources, plans every faulty function, edits the text, assembles it and
// checks the object. Nearly always that is all. But the emulator sees more of a function that has
// an FDE, so rounds go on while they change something. If a function that was edited is wrong in
// the end, or has code that is still not reached, the edits are taken back, and everything is done
// again without that.
#include "fix/fix.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringRef.h>

#include "base/text.h"
#include "fix/agreement.h"
#include "formats/object/linked_objects.h"

namespace unspool {
namespace {

using Reason = Leftover::Reason;

constexpr unsigned kMostRounds = 4;
constexpr unsigned kMostAttempts = 5;

// An object and its check. Code comes first in a layout, so its addresses outlast edits to CFI.
struct Build {
  explicit Build(File file) : object(std::move(file), {}, Accept::objects) {
    if (object.objects() == nullptr) fail("the compiler did not make an object file");
    report = check(object);
    std::erase_if(report.faults, [&](const Fault& fault) {
      const bool is_stub =
          fault.verdict() == Verdict::no_cfi && !object.objects()->place_of(fault.function.begin);
      return is_stub || fault.verdict() == Verdict::note || is_about_stack_map(fault.first.cause);
    });
    labels = undescribed_labels(object);
  }

  bool may_be_improved() const {
    return !labels.empty() || std::ranges::any_of(report.faults, [](const Fault& fault) {
      return fault.verdict() != Verdict::unproven || fault.first.cause == Cause::guessed_path;
    });
  }

  Binary object;
  Report report;
  std::vector<Symbol> labels;
};

Reason reason_for(Obstacle::Kind kind) {
  switch (kind) {
    case Obstacle::Kind::not_from_directives: return Reason::not_from_directives;
    case Obstacle::Kind::no_gap: return Reason::no_gap;
    case Obstacle::Kind::macro_conflict: return Reason::macro_conflict;
    default: return Reason::no_rule;
  }
}

Reason reason_for(const Fault& fault) {
  if (fault.verdict() == Verdict::no_cfi) return Reason::not_followed;
  if (fault.verdict() == Verdict::unproven) return Reason::unproven;
  return fault.source == Source::exidx ? Reason::exidx : Reason::still_wrong;
}

class Fixer {
 public:
  Fixer(Sources& sources, const std::string& source, const AssembleCommand& command)
      : sources_(sources), source_(source), assembler_(sources, source, command) {}

  FixReport run() {
    original_ = std::make_shared<Build>(assemble_as_it_stands());
    build_ = original_;
    if (!assembler_.command().is_for_assembly() || !build_->may_be_improved()) return report();
    if (sources_.open(source_) == nullptr)
      fail("other sources include it, and need other directives in it");
    const std::deque<SourceText> before = sources_.opened();
    try {
      for (unsigned attempt = 1;; ++attempt) {
        for (unsigned round = 0; round < kMostRounds && build_->may_be_improved() && run_round();)
          ++round;
        if (!exclude_spoilt_functions() && !exclude_unreached_code()) return report();
        start_over(before);
        if (attempt == kMostAttempts) return report();
      }
    } catch (const Error&) {
      sources_.restore(before);
      throw;
    }
  }

 private:
  // The fix of an earlier source may have edited a file that this one includes.
  File assemble_as_it_stands() {
    File file = assembler_.assemble_original();
    if (!assembler_.command().is_for_assembly() || !sources_.has_changed_shared_file() ||
        sources_.open(source_) == nullptr)
      return file;
    return assembler_.assemble(Binary(file, {}, Accept::objects).arch());
  }

  void start_over(const std::deque<SourceText>& texts) {
    sources_.restore(texts);
    build_ = original_;
    edited_.clear();
    created_.clear();
    obstacles_.clear();
    unsaved_.clear();
  }

  // Returns whether it changed anything.
  bool run_round() {
    const Trace trace = trace_sources(assembler_, build_->object);
    if (lines_.empty()) note_lines(trace);
    Frames frames = find_frames(build_->object, build_->report, trace, holes_);
    std::erase_if(frames.procedures,
                  [&](const Procedure& each) { return excluded_.contains(each.range.begin); });
    const std::deque<SourceText> before = sources_.opened();
    const Arch& arch = build_->object.arch();
    Agreement agreement = agree_on_edits(arch, trace, frames.procedures, copies_operands_);
    std::shared_ptr<Build> next;
    if (!agreement.edits.empty()) {
      for (auto& [file, edits] : agreement.edits) file->edit(std::move(edits));
      try {
        next = std::make_shared<Build>(assembler_.assemble(arch));
      } catch (const Error& error) {
        // An instruction may use a symbol that is defined later, which a directive may not.
        if (!std::exchange(copies_operands_, false))
          fail("its fix does not assemble: {}", error.what());
        sources_.restore(before);
        return run_round();
      }
      if (!has_same_code(build_->object, next->object))
        fail("adding directives to it changes its code");
    }
    for (size_t i = 0; i < frames.procedures.size(); ++i)
      note_plan(frames.procedures[i], agreement.plans[i]);
    if (next) build_ = next;
    return next != nullptr;
  }

  // An instruction's line is that of the gap after it. It also shows which labels start only data.
  void note_lines(const Trace& trace) {
    for (const Event& event : trace.events) {
      if (event.is_directive) continue;
      const Site& site = trace.sites[event.site];
      lines_.try_emplace(event.address, site.file->path(), site.gap.line);
    }
    for (const Fault& fault : build_->report.faults) {
      const Symbol* symbol = build_->object.function_at(fault.function.begin);
      if (fault.verdict() == Verdict::no_cfi && symbol != nullptr &&
          symbol->kind != Symbol::Kind::function && !has_instructions(trace, fault.function))
        data_.insert(fault.function.begin);
    }
    for (const Symbol& label : build_->labels) {
      if (has_instructions(trace, label.range)) code_labels_.insert(label.range.begin);
    }
  }

  void note_plan(const Procedure& procedure, const Plan& plan) {
    const Range range = procedure.range;
    const bool has_frame = std::ranges::any_of(
        plan.insertions, [](const Insertion& each) { return each.step.column != kNoRegister; });
    if (procedure.is_new && !plan.insertions.empty()) created_[range.begin] = has_frame;
    if (!plan.insertions.empty() || !plan.removals.empty()) edited_.insert(range.begin);
    if (plan.obstacle) obstacles_.try_emplace(range.begin, *plan.obstacle);
    if (!plan.unsaved.empty()) unsaved_[range.begin] |= plan.unsaved;
  }

  // Returns whether there were any.
  bool exclude_spoilt_functions() {
    const size_t known = excluded_.size();
    for (const Fault& fault : build_->report.faults) {
      const bool is_bad = fault.verdict() == Verdict::no_cfi ||
                          (fault.verdict() == Verdict::wrong && fault.source != Source::exidx);
      if (is_bad && edited_.contains(fault.function.begin)) excluded_.insert(fault.function.begin);
    }
    if (excluded_.size() == known) return false;
    // A copied operand may have been what was wrong, so those functions get a second chance.
    if (std::exchange(copies_operands_, false)) excluded_.clear();
    return true;
  }

  // A new FDE would give such code the row of whatever is before it, and that is worse than none.
  bool exclude_unreached_code() {
    const size_t known = holes_.size();
    for (const Fault& fault : build_->report.faults) {
      if (fault.first.cause != Cause::unreached_code || !created_.contains(fault.function.begin))
        continue;
      const auto add = [&](const Finding& hole) {
        // In the midst of a function that has no frame, there is only one row that it could need.
        if (created_.at(fault.function.begin) || hole.range.end == fault.function.end)
          holes_.insert(hole.range.begin);
      };
      add(fault.first);
      std::ranges::for_each(fault.others, add);
    }
    return holes_.size() > known;
  }

  Leftover describe(Reason reason, Address function, Address trouble) const {
    const Binary& object = build_->object;
    Leftover leftover{reason, "", source_};
    if (const Symbol* symbol = object.function_at(function)) {
      leftover.function = demangled(symbol->name);
    } else if (const auto place = object.objects()->place_of(function)) {
      leftover.function =
          fmt::format("{}+{:#x}", object.objects()->section_at(*place).name, place->offset);
    }
    if (const auto line = lines_.upper_bound(trouble); line != lines_.end())
      std::tie(leftover.file, leftover.line) = line->second;
    return leftover;
  }

  // By the start of the function.
  std::map<Address, Leftover> leftovers() const {
    std::map<Address, Leftover> left;
    const bool is_assembly = assembler_.command().is_for_assembly();
    for (const auto& [function, obstacle] : obstacles_) {
      const bool is_faulty = std::ranges::count(build_->report.faults, function,
                                                [](auto& each) { return each.function.begin; }) > 0;
      const bool has_rows = edited_.contains(function);
      if (is_faulty || !has_rows || obstacle.kind == Obstacle::Kind::no_rule) {
        // The gap that is wanted comes after the instruction that is to blame.
        left.try_emplace(function, describe(reason_for(obstacle.kind), function,
                                            std::max(obstacle.address - 1, function)));
      }
    }
    for (const Fault& fault : build_->report.faults) {
      const Address function = fault.function.begin;
      if (data_.contains(function)) continue;
      Reason reason = excluded_.contains(function) ? Reason::still_wrong : reason_for(fault);
      if (!is_assembly && reason != Reason::unproven) reason = Reason::not_assembly;
      Leftover leftover = describe(reason, function, fault.first.range.begin);
      leftover.cause = fault.first.cause;
      left.try_emplace(function, std::move(leftover));
    }
    for (const Symbol& label : build_->labels) {
      const Address address = label.range.begin;
      if (code_labels_.contains(address))
        left.try_emplace(address, describe(Reason::not_followed, address, address));
    }
    return left;
  }

  FixReport report() const {
    FixReport report{source_};
    std::map<Address, Leftover> left = leftovers();
    std::set<Address> functions;
    for (const RowSource* source : build_->object.sources()) {
      for (const Entry& entry : source->entries()) functions.insert(entry.range.begin);
    }
    for (auto& [function, leftover] : left) {
      // A repetition makes the same trouble many times.
      const auto key_of = [](const Leftover& each) {
        return std::tie(each.reason, each.function, each.line);
      };
      if (!report.left.empty() && key_of(report.left.back()) == key_of(leftover)) continue;
      functions.insert(function);
      report.left.push_back(std::move(leftover));
    }
    report.functions = functions.size();
    report.fixed =
        std::ranges::count_if(edited_, [&](Address function) { return !left.contains(function); });
    for (const auto& [function, registers] : unsaved_) {
      const Symbol* symbol = build_->object.function_at(function);
      if (symbol == nullptr || !symbol->global || left.contains(function)) continue;
      std::vector<std::string_view> names;
      for (const Register reg : registers) names.push_back(build_->object.arch().name_of(reg));
      report.remarks.push_back(describe(Reason::unsaved, function, function));
      report.remarks.back().detail = fmt::format("{}", fmt::join(names, ", "));
    }
    return report;
  }

  Sources& sources_;
  const std::string& source_;
  Assembler assembler_;
  std::shared_ptr<Build> original_;
  std::shared_ptr<Build> build_;  // of the text as it now is
  bool copies_operands_ = true;

  // Functions, by their start.
  std::set<Address> excluded_;
  std::set<Address> edited_;
  std::map<Address, bool> created_;  // with whether it has a frame
  std::set<Address> code_labels_;
  std::set<Address> data_;  // that only looks like code
  std::map<Address, Obstacle> obstacles_;
  std::map<Address, RegisterSet> unsaved_;

  std::set<Address> holes_;  // where code starts that nothing is seen to reach
  std::map<Address, std::pair<std::string, uint32_t>> lines_;
};

FixReport fix_source(Sources& sources, const FixJob& job) try {
  const llvm::StringRef name = job.source;
  const bool is_nasm = name.ends_with_insensitive(".asm") || name.ends_with(".nasm");
  if (is_nasm && !job.command.is_for_assembly())
    return {.source = job.source, .left = {{Reason::nasm, "", job.source}}};
  return Fixer(sources, job.source, job.command).run();
} catch (const Error& error) {
  return {job.source, error.what()};
}

std::vector<FixReport> fix_each(Sources& sources, std::span<const FixJob> jobs) {
  std::vector<FixReport> reports;
  for (const FixJob& job : jobs) reports.push_back(fix_source(sources, job));
  return reports;
}

}  // namespace

// A macro in a shared file was edited to suit one source. It has to suit the others too, so all are
// looked at again, and if that finds more to do, the shared files are left alone after all.
std::vector<FixReport> fix_sources(Sources& sources, std::span<const FixJob> jobs) {
  std::vector<FixReport> reports = fix_each(sources, jobs);
  if (jobs.size() == 1 || !sources.has_changed_shared_file()) return reports;
  const std::deque<SourceText> texts = sources.opened();
  const std::vector<FixReport> again = fix_each(sources, jobs);
  const auto is_no_worse = [](const FixReport& first, const FixReport& second) {
    return first.error.empty() && second.error.empty() && second.left.size() <= first.left.size();
  };
  if (std::ranges::equal(reports, again, is_no_worse) &&
      std::ranges::equal(texts, sources.opened(), {}, &SourceText::text, &SourceText::text))
    return reports;
  std::vector<std::string> own;
  for (const FixJob& job : jobs) {
    if (!sources.is_included(job.source)) own.push_back(job.source);
  }
  sources = Sources(own);
  return fix_each(sources, jobs);
}

}  // namespace unspool
