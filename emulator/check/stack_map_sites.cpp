// A replay of one function that notes the state at each record, and what was pushed for its call.
#include "emulator/check/stack_map_sites.h"

namespace unspool {
namespace {

using Position = RecordSite::Position;

class SiteFinder final : public Observer {
 public:
  SiteFinder(const Arch& arch, const Graph& graph, std::span<const MapRecord> records)
      : arch_(arch),
        graph_(graph),
        records_(records),
        found_{std::vector<RecordSite>(records.size()), {}, {}} {}

  void before(const Node& node, State& state) override {
    const bool runs_on = previous_ != nullptr && previous_->end() == node.address &&
                         (*previous_)->flow == Flow::next;
    follow_bases(node, state);
    follow_pushes(state, runs_on);
    previous_ = &node;
    const bool is_call = node.calls_out();
    bool has_record = false;
    for (auto record = std::ranges::lower_bound(records_, node.address, {}, &MapRecord::address);
         record != records_.end() && record->address <= node.end(); ++record) {
      RecordSite& site = found_.sites[record - records_.begin()];
      const bool is_after = record->address == node.end();
      const bool is_inside = !is_after && record->address != node.address;
      Position position = is_inside ? Position::inside_instruction : Position::between_instructions;
      if (is_after && (is_call || node->is_nop)) position = Position::after_call;
      site.position = std::max(site.position, position);
      has_record |= is_after;
      if (record->is_statepoint ? is_after : record->address == node.address) {
        site.state = state;
        site.pushed = pushed_;
        found_.pushes_arguments |= pushed_ > 0;
      }
    }
    if (!is_call) return;
    // Outlined code and shared prologues are called through another link register, or are inlined.
    const bool is_ordinary =
        !node.callee->is_inlined && node->link == arch_.link_register.value_or(kNoRegister);
    if (!has_record && is_ordinary && !node.callee->never_returns)
      found_.bare_calls.insert(node.end());
    found_.pushes_arguments |= std::exchange(pushed_, 0) > 0;
  }

  void during_call(const Node& /*node*/, State& /*state*/) override {}

  FunctionSites take() { return std::move(found_); }

 private:
  void follow_bases(const Node& node, const State& state) {
    const Value sp = state[kSp];
    if (sp != previous_sp_ && sp.is_stack()) {
      FrameBase& base = found_.bases[base_key(sp)];
      base.sp_offsets.insert(sp.offset());
      if (sp.is(Value::Kind::stack)) base.highest = 0;
    }
    // The engine names an aligned address after the instruction that made it.
    const Value aligned(Value::Kind::dynamic, &node - graph_.nodes().data(), 0);
    for (const Effect& effect : node->effects) {
      if (effect.op == Effect::Op::mask && effect.a < arch_.general_count &&
          state[effect.a].is(Value::Kind::stack))
        found_.bases[base_key(aligned)].highest = state[effect.a].offset();
    }
  }

  void follow_pushes(const State& state, bool runs_on) {
    const Value sp = state[kSp];
    const int64_t growth = previous_sp_.offset() - sp.offset();
    if (!runs_on || !sp.shares_base(previous_sp_)) {
      pushed_ = 0;
    } else if (growth > 0) {
      pushed_ = pushes_argument(state, growth) ? pushed_ + growth : 0;
    } else {
      pushed_ = std::max<int64_t>(pushed_ + growth, 0);
    }
    previous_sp_ = sp;
  }

  // A prologue also pushes: the registers that it saves, then perhaps a word to align the stack.
  bool pushes_argument(const State& state, int64_t growth) const {
    const bool aligns_saves =
        is_save_slot(state, previous_sp_) && previous_sp_.offset() % arch_.stack_alignment != 0;
    return !arch_.link_register && growth == arch_.word_size && !aligns_saves &&
           !is_save_slot(state, state[kSp]) &&
           std::ranges::count((*previous_)->effects, Effect::Op::store, &Effect::op) > 0;
  }

  const Arch& arch_;
  const Graph& graph_;
  std::span<const MapRecord> records_;
  FunctionSites found_;
  const Node* previous_ = nullptr;
  Value previous_sp_;
  int64_t pushed_ = 0;
};

}  // namespace

bool is_save_slot(const State& state, Value address) {
  const Value contents = state.load(address);
  return contents.is_preserved() && std::ranges::none_of(state.slots(), [&](const Slot& slot) {
           return slot.contents == contents && slot.address.shares_base(address) &&
                  slot.address.offset() > address.offset();
         });
}

FunctionSites find_sites(const Arch& arch, FixedPoint& function,
                         std::span<const MapRecord> records) {
  SiteFinder finder(arch, function.graph(), records);
  if (function.is_complete()) function.solver().replay(finder);
  return finder.take();
}

}  // namespace unspool
