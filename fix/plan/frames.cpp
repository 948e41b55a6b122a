#include "fix/plan/frames.h"

#include <mutex>
#include <set>

#include "emulator/check/function_check.h"
#include "formats/object/linked_objects.h"

namespace unspool {
namespace {

// What is kept of one function's analysis.
struct Recording {
  std::deque<Frame> frames;
  std::vector<FramedInstruction> instructions;
  bool is_inlined = false;  // as a thunk is, whose purpose is to change a register
};

bool matters_to_unwinding(Value value) {
  return value.helps_unwind() || value.is(Value::Kind::lost);
}

bool look_alike(const State& a, const State& b) {
  for (size_t reg = 0; reg < a.register_count(); ++reg) {
    if (a[reg] != b[reg] && (matters_to_unwinding(a[reg]) || matters_to_unwinding(b[reg])))
      return false;
  }
  return std::ranges::equal(a.slots(), b.slots());
}

bool adds_constant_to_sp(const Node& node) {
  const auto& effects = node->effects;
  const auto effect = std::ranges::find(effects, kSp, &Effect::to);
  return effect != effects.end() && effect->op == Effect::Op::add && effect->a == kSp &&
         effect->b == kNoRegister;
}

class Recorder final : public Observer {
 public:
  Recorder(const Arch& arch, bool trusts_sp, Recording& recording)
      : arch_(arch), trusts_sp_(trusts_sp), recording_(recording) {}

  void before(const Node& node, State& state) override { add(node, state); }
  void during_call(const Node& node, State& state) override { add(node, state); }

 private:
  void add(const Node& node, const State& state) {
    if (node->flow == Flow::undecodable) return;
    auto& frames = recording_.frames;
    if (frames.empty() || !look_alike(frames.back().state, state))
      frames.push_back({state, trusts_sp_, derive_row(arch_, state, trusts_sp_)});
    const bool runs_on =
        node->flow == Flow::next || node->flow == Flow::call || node.is_conditional();
    recording_.instructions.push_back(
        {{node.address, node.end()}, runs_on, adds_constant_to_sp(node), {&frames.back()}});
  }

  const Arch& arch_;
  bool trusts_sp_;
  Recording& recording_;
};

// Without an FDE, returns that do not add up mean that the code is not entered as was assumed.
bool is_believable(const FixedPoint& fixed_point) {
  const Endings& endings = fixed_point.endings();
  const bool adds_up = endings.unbalanced.empty() && !endings.rises_above_entry;
  return fixed_point.is_complete() &&
         (fixed_point.graph().home().is_exact() || adds_up || !endings.switches.empty());
}

bool is_within_sized_function(const Program& program, Address address) {
  const Symbol* symbol = program.function_at(address);
  return symbol != nullptr && symbol->range.begin < address;
}

class FrameFinder {
 public:
  FrameFinder(const Binary& object, const Trace& trace)
      : object_(object), trace_(trace), image_(object) {
    std::vector<Address> bounds;
    for (const Symbol& symbol : object.symbols()) {
      if (symbol.kind == Symbol::Kind::function &&
          !is_within_sized_function(object, symbol.range.begin))
        bounds.push_back(symbol.range.begin);
    }
    image_.add_function_starts(bounds);
    analyse();
    starts_.insert(bounds.begin(), bounds.end());
    std::erase_if(starts_, [&](Address start) { return is_second_entry(start); });
  }

  bool reaches(Address address) const {
    return find_containing(result_.instructions, address) != nullptr;
  }

  Frames finish(const Report& report, const std::set<Address>& holes) {
    starts_.insert(holes.begin(), holes.end());
    std::set<Range> faulty;
    for (const Fault& fault : report.faults) {
      if (fault.verdict() == Verdict::wrong && fault.first.reg != kNoRegister &&
          fault.source != Source::exidx)
        faulty.insert(fault.function);
    }
    for (const Range range : faulty) add_procedure(range, false);
    add_new_procedures();
    std::ranges::sort(result_.procedures, {}, &Procedure::range);
    return std::move(result_);
  }

 private:
  void analyse() {
    std::mutex mutex;
    const auto key_of = [](const Function& function) {
      return std::pair(function.root.start, function.root.link);
    };
    std::map<std::pair<CodeAddress, Register>, Recording> recordings;
    CheckPlan plan = CheckPlan::of_own_rows(image_);
    plan.use_states = [&](FixedPoint& fixed_point, Function& function, bool /*is_sound*/) {
      Recording recording;
      recording.is_inlined = fixed_point.work().callees.at(function.root.start).is_inlined;
      Recorder recorder(image_.arch, !fixed_point.doubts_sp(), recording);
      if (is_believable(fixed_point)) fixed_point.solver().replay(recorder);
      // Discovery works out how a function is entered only if rows are wanted of it.
      function.derived = {fixed_point.work().derived_rows, std::array{DerivedRange{}}};
      const std::lock_guard lock(mutex);
      recordings[key_of(function)] = std::move(recording);
    };
    const Discovery found = discover(image_, checking(image_, plan));
    starts_.insert(found.starts.begin(), found.starts.end());

    std::vector<FramedInstruction> all;
    for (const Function& function : found.functions) {
      auto recording = recordings.extract(key_of(function));
      if (recording.empty() || function.derived.empty()) continue;
      if (!is_surely_entered(function)) {
        starts_.erase(function.root.start.address);
        continue;
      }
      for (Frame& frame : recording.mapped().frames)
        frame.need_not_keep =
            recording.mapped().is_inlined ? image_.arch.all() : function.need_not_keep;
      std::ranges::move(recording.mapped().instructions, std::back_inserter(all));
      result_.frames.push_back(std::move(recording.mapped().frames));
    }
    merge(std::move(all));
  }

  // A second way into a function does not start another, if one row suits both.
  bool is_second_entry(Address start) const {
    const FramedInstruction* previous = find_containing(result_.instructions, start - 1);
    const FramedInstruction* first = find_containing(result_.instructions, start);
    const Symbol* symbol = object_.function_at(start - 1);
    if (previous == nullptr || !previous->runs_on || first == nullptr || symbol == nullptr ||
        !symbol->range.contains(start))
      return false;
    const DerivedRow& row = first->frames[0]->row;
    return std::ranges::all_of(first->frames, [&](const Frame* each) {
      return each->row.cfa == row.cfa && each->row.ra == row.ra;
    });
  }

  // What only looks like a function may be data, or a case of a switch.
  bool is_surely_entered(const Function& function) const {
    const Address start = function.root.start.address;
    const Symbol* symbol = object_.function_at(start);
    const bool is_named = symbol != nullptr && symbol->range.begin == start;
    if (function.is_bounded || (is_named && symbol->kind == Symbol::Kind::function)) return true;
    if (std::ranges::none_of(function.reached,
                             [&](Range range) { return has_instructions(trace_, range); }))
      return false;
    return function.root.basis != Root::Basis::speculation ||
           (!is_within_sized_function(object_, start) &&
            (function.is_entry_known || (is_named && symbol->global)));
  }

  void merge(std::vector<FramedInstruction> all) {
    std::ranges::stable_sort(all, {}, &FramedInstruction::range);
    auto& merged = result_.instructions;
    for (FramedInstruction& each : all) {
      if (!object_.objects()->place_of(each.range.begin)) continue;
      if (merged.empty() || merged.back().range.end <= each.range.begin) {
        merged.push_back(std::move(each));
      } else if (merged.back().frames.back() != each.frames[0]) {
        merged.back().frames.push_back(each.frames[0]);
      }
    }
  }

  void add_procedure(Range range, bool is_new) {
    const auto first = first_ending_after(result_.instructions, range.begin);
    const auto end = std::ranges::lower_bound(result_.instructions, range.end, {},
                                              [](auto& each) { return each.range.begin; });
    if (first < end)
      result_.procedures.push_back({range, is_new, {first, end}, object_.function_at(range.begin)});
  }

  // Each runs to the next function, entry or section.
  void add_new_procedures() {
    const Image undivided(object_);  // by the starts that discovery has found
    const auto& all = result_.instructions;
    for (auto first = all.begin(); first != all.end();) {
      const Address begin = first->range.begin;
      const Region region = undivided.region_at(begin);
      if (region.extent) {
        ++first;
        continue;
      }
      const auto next_start = starts_.upper_bound(begin);
      const Address limit =
          std::min(region.range.end, next_start == starts_.end() ? kEveryAddress.end : *next_start);
      auto end = first + 1;
      while (end != all.end() && end->range.begin < limit && !starts_labelled_function(end)) ++end;
      Range range{begin, end[-1].range.end};
      // With exact bounds, a later look finds more of a function.
      const Symbol* symbol = object_.function_at(begin);
      if (symbol != nullptr &&
          symbol->range.end <= (end == all.end() ? limit : std::min(limit, end->range.begin)))
        range.end = std::max(range.end, symbol->range.end);
      add_procedure(range, true);
      first = end;
    }
  }

  bool starts_labelled_function(std::vector<FramedInstruction>::const_iterator instruction) const {
    if (instruction[-1].runs_on) return false;
    const Symbol* symbol = object_.function_at(instruction->range.begin);
    return symbol != nullptr && symbol->global && symbol->range.begin == instruction->range.begin;
  }

  const Binary& object_;
  const Trace& trace_;
  Image image_;
  std::set<Address> starts_;
  Frames result_;
};

Mode mode_at(const Program& program, Address address) {
  Mode mode = Mode::standard;
  for (const Symbol& symbol : program.symbols()) {
    if (symbol.range.begin > address) break;
    if (symbol.kind == Symbol::Kind::mapping && !symbol.starts_data) mode = symbol.mode;
  }
  return mode;
}

}  // namespace

bool has_instructions(const Trace& trace, Range range) {
  // The last statement may go on past the range.
  const auto after = trace.between(range.end, kEveryAddress.end);
  for (const Event& event :
       trace.between(range.begin + 1, after.empty() ? range.end : after[0].address)) {
    const bool follows_bytes =
        &event != trace.events.data() && (&event)[-1].address < event.address;
    if (event.is_directive || !follows_bytes) continue;
    const Statement* statement = trace.sites[event.site].before;
    if (statement == nullptr || !statement->word.starts_with('.') ||
        statement->word.starts_with(".ins"))
      return true;
  }
  return false;
}

std::vector<Symbol> undescribed_labels(const Program& object) {
  const Image image(object);
  std::vector<Symbol> labels;
  for (const Symbol& symbol : object.symbols()) {
    const Address address = symbol.range.begin;
    if (symbol.kind != Symbol::Kind::label || !symbol.global || !image.is_code(address)) continue;
    const Region region = image.region_at(address);
    const Symbol* best = object.function_at(address);
    if (region.extent || best == nullptr || best->kind == Symbol::Kind::function) continue;
    labels.push_back(symbol);
    labels.back().range = object.extent_of(symbol).clipped_to(region.range);
  }
  return labels;
}

Frames find_frames(Binary& object, const Report& report, const Trace& trace,
                   const std::set<Address>& holes) {
  // A label that other code runs into is not a function, so it has its chance to be reached first.
  std::vector<Symbol> missed;
  {
    FrameFinder finder(object, trace);
    for (Symbol label : undescribed_labels(object)) {
      if (finder.reaches(label.range.begin) || !has_instructions(trace, label.range)) continue;
      label.kind = Symbol::Kind::function;
      label.mode = mode_at(object, label.range.begin);
      label.range.end = label.range.begin;
      missed.push_back(label);
    }
    if (missed.empty()) return finder.finish(report, holes);
  }
  object.add_symbols(missed);
  return FrameFinder(object, trace).finish(report, holes);
}

}  // namespace unspool
