#include "fix/unit.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "fix/plan/conditions.h"
#include "formats/object/linked_objects.h"

namespace unspool {
namespace {

using Reason = Leftover::Reason;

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

}  // namespace

// An object and its check. Code comes first in a layout, so its addresses outlast edits to CFI.
struct Unit::Build {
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

  Binary object;
  Report report;
  std::vector<Symbol> labels;
};

Unit::Unit(Sources& sources, const FixJob& job)
    : source_(job.source),
      assembler_(sources, job.source, job.command),
      original_(std::make_shared<Build>(assembler_.assemble_original())),
      build_(original_) {
  if (job.command.is_for_assembly()) files_ = assembler_.files(build_->object.arch());
}

bool Unit::has_faults() const { return !build_->labels.empty() || !build_->report.faults.empty(); }

bool Unit::may_be_improved() const {
  return !build_->labels.empty() ||
         std::ranges::any_of(build_->report.faults, [](const Fault& fault) {
           return fault.verdict() != Verdict::unproven || fault.first.cause == Cause::guessed_path;
         });
}

Unit::Survey Unit::survey(SiteTable& table) {
  Survey survey{trace_sources(assembler_, build_->object, table), {}};
  note_lines(survey.trace);
  if (!may_be_improved()) return survey;
  survey.frames = find_frames(build_->object, build_->report, survey.trace, holes_);
  std::erase_if(survey.frames.procedures,
                [&](const Procedure& each) { return excluded_.contains(each.range.begin); });
  for (Procedure& each : survey.frames.procedures) {
    const Address start = each.range.begin;
    each.copies_operands = copies_operands_ && !spoilt_once_.contains(start);
    if (const Site* site = skipped_stack_move(build_->object.arch(), survey.trace, each.range)) {
      const std::string function = describe(Reason::skipped, start, start).function;
      skipped_.try_emplace(start, Reason::skipped, function, site->file->path(), site->gap.line);
    }
  }
  return survey;
}

Party Unit::party_for(const Survey& survey) const {
  return {build_->object.arch(), survey.trace, survey.frames.procedures};
}

bool Unit::rebuild() {
  std::shared_ptr<Build> next;
  try {
    next = std::make_shared<Build>(assembler_.assemble(build_->object.arch()));
  } catch (const Error& error) {
    // An instruction may use a symbol that is defined later, which a directive may not.
    if (std::exchange(copies_operands_, false)) return false;
    fail("its fix does not assemble: {}", error.what());
  }
  if (!has_same_code(build_->object, next->object))
    fail("adding directives to it changes its code");
  build_ = next;
  return true;
}

void Unit::start_over() {
  build_ = original_;
  edited_.clear();
  created_.clear();
  obstacles_.clear();
  unsaved_.clear();
}

// An instruction's line is that of the gap after it. It also shows which labels start only data.
void Unit::note_lines(const Trace& trace) {
  for (const Event& event : trace.events) {
    if (event.is_directive) continue;
    const Site& site = trace.sites[event.site];
    lines_.try_emplace(event.address, site.file->path(), site.gap.line);
  }
  for (const Fault& fault : build_->report.faults) {
    const Symbol* symbol = build_->object.function_at(fault.function.begin);
    const bool is_function = symbol != nullptr && symbol->kind == Symbol::Kind::function;
    if (fault.verdict() == Verdict::no_cfi && !is_function &&
        !has_instructions(trace, fault.function))
      data_.insert(fault.function.begin);
  }
  for (const Symbol& label : build_->labels) {
    if (has_instructions(trace, label.range)) code_labels_.insert(label.range.begin);
  }
}

void Unit::note_plan(const Procedure& procedure, const Plan& plan) {
  const Range range = procedure.range;
  const bool has_frame = std::ranges::any_of(
      plan.insertions, [](const Insertion& each) { return each.step.column != kNoRegister; });
  if (procedure.is_new && !plan.insertions.empty()) created_[range.begin] = has_frame;
  if (!plan.insertions.empty() || !plan.removals.empty()) edited_.insert(range.begin);
  if (plan.obstacle) obstacles_.try_emplace(range.begin, *plan.obstacle);
  if (!plan.unsaved.empty()) unsaved_[range.begin] |= plan.unsaved;
}

bool Unit::exclude_spoilt_functions() {
  std::set<Address> spoilt;
  for (const Fault& fault : build_->report.faults) {
    const bool is_bad = fault.verdict() == Verdict::no_cfi ||
                        (fault.verdict() == Verdict::wrong && fault.source != Source::exidx);
    if (is_bad && edited_.contains(fault.function.begin)) spoilt.insert(fault.function.begin);
  }
  for (const Address function : spoilt) {
    // A copied operand may have been what was wrong, so each gets a second chance without.
    if (!spoilt_once_.insert(function).second) excluded_.insert(function);
  }
  return !spoilt.empty();
}

// A new FDE would give such code the row of whatever is before it, and that is worse than none.
bool Unit::exclude_unreached_code() {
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

Leftover Unit::describe(Reason reason, Address function, Address trouble) const {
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
std::map<Address, Leftover> Unit::leftovers() const {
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

FixReport Unit::report() const {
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
  for (const auto& [function, remark] : skipped_) {
    if (edited_.contains(function)) report.remarks.push_back(remark);
  }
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

}  // namespace unspool
