// A record of a stack map says how large a frame is at a call, and where in it the roots are. The
// state at that call shows the real size, and which slots hold the caller's values. That cannot
// show a root to be right, but it does show one that lies outside the frame, or on a saved
// register.
#include "emulator/check/stack_maps.h"

#include <llvm/Support/MathExtras.h>

#include "emulator/check/stack_map_sites.h"

namespace unspool {
namespace {

using Kind = MapValue::Kind;
using Problem = RecordProblem::Kind;
using Position = RecordSite::Position;
using Records = std::span<const MapRecord>;

// Each is an offset from the CFA, and what is saved there.
using SaveSlots = std::vector<std::pair<int64_t, Register>>;

// Checks one function at a time. Not for sharing between threads.
class RecordCheck {
 public:
  RecordCheck(const Image& image, const StackMap& map)
      : image_(image),
        arch_(image.arch),
        map_(map),
        decoder_(image.program),
        rows_(image.extents),
        fixed_point_(image, decoder_, rows_),
        pushed_by_call_(arch_.link_register ? 0 : arch_.word_size) {}

  std::vector<Fault> check(Records records) {
    constexpr uint64_t kSpareNodes = 1000;
    constexpr uint64_t kNodesPerByte = 4;
    const Address start = records[0].function;
    faults_.clear();
    find_extent(start);
    if (extent_.begin != start) {
      add(records[0], {Problem::function_starts_elsewhere});
      return faults_;
    }
    decoder_.trim();
    rows_.trim(start);
    for (const FixedPoint::Effort effort :
         {FixedPoint::Effort::careful, FixedPoint::Effort::bold}) {
      const size_t max_nodes =
          std::min(FixedPoint::kMaxNodes, kSpareNodes + kNodesPerByte * extent_.size());
      fixed_point_.compute({start}, State::at_entry(arch_), {effort, max_nodes});
      if (!fixed_point_.may_have_missed_code()) break;
    }
    check_all(records);
    if (std::ranges::count(faults_, Verdict::wrong, &Fault::verdict) > 0 &&
        fixed_point_.withdraw_guesses())
      check_all(records);
    return faults_;
  }

 private:
  void find_extent(Address start) {
    const Region region = image_.region_at(start);
    const Symbol* symbol = region.is_exact() ? nullptr : image_.program.function_at(start);
    extent_ = symbol == nullptr || symbol->range.empty() ? region.range : symbol->range;
  }

  void add(const MapRecord& record, const RecordProblem& problem) {
    const Cause cause = problem.cause();
    Finding finding{{record.address, record.address + 1}, cause};
    finding.at_call = record.is_statepoint;
    // A function has one frame size, and mostly one reason to be unproven.
    const bool is_shared = cause == Cause::wrong_frame_size || cause == Cause::unproven_record;
    if (is_shared && shared_.contains(cause)) {
      Fault& fault = faults_[shared_[cause]];
      if ((fault.others.empty() ? fault.first : fault.others.back()).range != finding.range)
        fault.others.push_back(finding);
      return;
    }
    shared_[cause] = faults_.size();
    faults_.push_back(
        {.first = finding, .function = extent_, .source = std::nullopt, .record = problem});
  }

  void check_all(Records records) {
    faults_.clear();
    shared_.clear();
    found_ = find_sites(arch_, fixed_point_, records);
    for (size_t i = 0; i < records.size(); ++i) {
      const MapRecord& record = records[i];
      const RecordSite& site = found_.sites[i];
      if (site.position == Position::unreached && record.address > extent_.end) {
        add(record, {Problem::past_function});
      } else if (site.position == Position::unreached) {
        add(record, {Problem::unreached});
      } else if (site.position == Position::inside_instruction) {
        add(record, {Problem::inside_instruction});
      } else if (record.is_statepoint && site.position != Position::after_call) {
        if (!may_be_plain(records, i)) add(record, {Problem::not_after_call});
      } else if (i > 0 && record.is_statepoint && records[i - 1].address == record.address &&
                 records[i - 1].roots != record.roots) {
        add(record, {Problem::conflicting_roots});
      } else if (site.state) {
        check_site(record, site);
      }
    }
  }

  // A plain record of three small constants has the shape of a statepoint without roots. If it is a
  // statepoint that has strayed, a call nearby has lost its record.
  bool may_be_plain(Records records, size_t i) const {
    const auto bare = found_.bare_calls.lower_bound(i == 0 ? 0 : records[i - 1].address);
    return map_.root_sets[records[i].roots].empty() &&
           (bare == found_.bare_calls.end() ||
            (i + 1 < records.size() && *bare > records[i + 1].address));
  }

  void check_site(const MapRecord& record, const RecordSite& site) {
    const State& state = *site.state;
    const RangedRow* stated = rows_.at(record.address - (record.is_statepoint ? 1 : 0));
    const SaveSlots saves = save_slots(state, stated);
    check_frame_size(record, site, saves);
    for (const MapRoot& root : map_.root_sets[record.roots]) {
      for (const MapValue& value : {root.base, root.derived}) {
        if (value.kind == Kind::constant) continue;
        std::optional<RecordProblem> problem = value.kind == Kind::in_register
                                                   ? check_register(record, value, stated)
                                                   : check_slot(value, state, saves, site.pushed);
        if (!problem) continue;
        problem->root = value;
        add(record, *problem);
        if (problem->cause() == Cause::wrong_root) return;
      }
    }
  }

  // A register that the rows say was never saved may be spilled as any other value is.
  static SaveSlots save_slots(const State& state, const RangedRow* stated) {
    SaveSlots saves;
    for (const Slot& slot : state.slots()) {
      if (!is_save_slot(state, slot.address) || !slot.address.shares_base(Value::cfa())) continue;
      const Register reg = slot.contents.is_return_address() ? kPc : slot.contents.id();
      const bool is_spill = reg != kPc && stated != nullptr && !stated->row.moved().contains(reg) &&
                            state[reg] == slot.contents;
      if (!is_spill) saves.emplace_back(slot.address.offset(), reg);
    }
    return saves;
  }

  void check_frame_size(const MapRecord& record, const RecordSite& site, const SaveSlots& saves) {
    const Value sp = (*site.state)[kSp];
    const bool has_frame_pointer = (*site.state)[kFp].is_stack();
    const bool is_dynamic = record.frame_size == MapRecord::kDynamicFrame;
    const auto object = [&](std::optional<int64_t> actual) {
      add(record,
          {.kind = Problem::frame_size, .stated_size = record.frame_size, .actual_size = actual});
    };
    if (!sp.shares_base(Value::cfa())) {
      // LLVM leaves the scalable part of a frame out of its size.
      if (is_dynamic || sp.is(Value::Kind::stack)) return;
      if (sp.is(Value::Kind::dynamic) && has_frame_pointer) {
        object(std::nullopt);
      } else {
        add(record, {Problem::unknown_sp});
      }
      return;
    }
    const int64_t depth = -sp.offset() - pushed_by_call_;
    // Arguments are padded to keep the stack aligned, in code that does keep it so.
    const bool is_aligned = sp.offset() % arch_.stack_alignment == 0;
    const int64_t expected =
        depth - llvm::alignTo(site.pushed, is_aligned ? arch_.stack_alignment : 1);
    const int64_t stated = std::min<uint64_t>(record.frame_size, INT64_MAX / 2);
    const bool agrees = stated == expected ||
                        (stated < expected &&
                         may_hold_arguments(record, *site.state, saves, -stated - pushed_by_call_));
    if (is_dynamic ? !has_frame_pointer : !agrees) object(expected);
  }

  // Whether all below the CFA + `frame_end` may be room that was made for this call's arguments.
  // Mostly such room is part of the frame, but not in a function that pushes for some call,
  // or that may have a scalable part.
  bool may_hold_arguments(const MapRecord& record, const State& state, const SaveSlots& saves,
                          int64_t frame_end) const {
    const int64_t room = frame_end - state[kSp].offset();
    const bool may_make_room =
        arch_.link_register ? state[kFp].is_stack() : found_.pushes_arguments;
    const auto is_in_room = [&](const MapRoot& root) {
      const Register reg = arch_.from_dwarf(root.derived.dwarf).value_or(kNoRegister);
      return root.derived.kind == Kind::in_memory && arch_.general().contains(reg) &&
             root.derived.number < frame_end - state[reg].offset();
    };
    return may_make_room && room > 0 && room % arch_.stack_alignment == 0 &&
           found_.bases.at(base_key(Value::cfa())).sp_offsets.contains(frame_end) &&
           (saves.empty() || saves[0].first >= frame_end) &&
           std::ranges::none_of(map_.root_sets[record.roots], is_in_room);
  }

  std::optional<RecordProblem> check_register(const MapRecord& record, const MapValue& value,
                                              const RangedRow* stated) const {
    const Register reg = arch_.from_dwarf(value.dwarf).value_or(kNoRegister);
    if (reg == kSp || !arch_.general().contains(reg) || value.size > arch_.word_size)
      return {{Problem::unfit_register}};
    if (stated != nullptr && stated->row.cfa.has_base() && stated->row.cfa.base == reg)
      return {{Problem::in_frame_register}};
    if (arch_.callee_saved.contains(reg)) return std::nullopt;
    if (record.keeps_c_registers()) return {{Problem::in_scratch_register}};
    return {{.kind = Problem::unknown_convention, .convention = record.convention}};
  }

  std::optional<RecordProblem> check_slot(const MapValue& value, const State& state,
                                          const SaveSlots& saves, int64_t arguments) const {
    const Register reg = arch_.from_dwarf(value.dwarf).value_or(kNoRegister);
    if (reg != kSp && !(arch_.callee_saved & arch_.general()).contains(reg))
      return {{Problem::scratch_base}};
    const Value base = state[reg];
    if (!base.is_stack() && !base.is(Value::Kind::lost)) return {{Problem::base_outside_frame}};
    if (!std::in_range<int32_t>(value.number)) return {{Problem::outside_frame}};

    const int64_t offset = base.offset() + value.number;
    if (base.shares_base(state[kSp]) && offset < state[kSp].offset() + arguments)
      return {{offset < state[kSp].offset() ? Problem::in_callee_frame : Problem::among_arguments}};
    const auto known = found_.bases.find(base_key(base));
    if (known == found_.bases.end() || !known->second.highest || known->second.sp_offsets.empty())
      return {{Problem::unknown_extent}};
    if (offset < *known->second.sp_offsets.begin()) return {{Problem::below_frame}};
    // Nothing says how large an alloca is.
    const int64_t size = value.kind == Kind::sum ? 1 : value.size;
    const int64_t begin = offset + *known->second.highest;
    if (begin + size > 0) return {{Problem::above_frame}};
    for (const auto& [slot, saved] : saves) {
      if (begin < slot + arch_.word_size && slot < begin + size)
        return {{.kind = Problem::overlaps_save, .saved = saved}};
    }
    if (value.kind == Kind::in_memory && size > 0 && offset % size != 0)
      return {{Problem::misaligned}};
    return std::nullopt;
  }

  const Image& image_;
  const Arch& arch_;
  const StackMap& map_;
  Decoder decoder_;
  StatedRows rows_;
  FixedPoint fixed_point_;
  int64_t pushed_by_call_;

  Range extent_;
  FunctionSites found_;
  std::vector<Fault> faults_;
  std::map<Cause, size_t> shared_;
};

}  // namespace

std::vector<Fault> check_stack_map(const Image& image, const StackMap& map) {
  std::vector<MapRecord> records = map.records;
  std::ranges::stable_sort(records, {}, &MapRecord::function);
  std::vector<Records> functions;
  for (auto first = records.begin(); first != records.end(); first += std::ssize(functions.back()))
    functions.emplace_back(first, std::ranges::upper_bound(first, records.end(), first->function,
                                                           {}, &MapRecord::function));

  std::vector<std::vector<Fault>> faults(functions.size());
  PerWorker<RecordCheck> checks;
  parallel_for(functions.size(), [&](size_t index, unsigned worker) {
    faults[index] = checks.get(worker, image, map).check(functions[index]);
  });
  std::vector<Fault> all;
  for (std::vector<Fault>& each : faults) std::ranges::move(each, std::back_inserter(all));
  return all;
}

}  // namespace unspool
