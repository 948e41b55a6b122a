// The data-flow analysis: the state before a block is the join of those that its edges bring.
//
// Blocks are visited in reverse postorder until none changes. Two things differ from the textbook.
// Stack pointers that disagree are not joined to nothing, but to a new base, named after the block,
// so that pushes and pops after it are still followed. And a weak edge, one that may be impossible,
// is ignored if no row could describe both its state and the others.
//
// It ends because, after a few visits, a block's result can only climb the lattice. A budget bounds
// the few cases in which an ignored edge comes and goes.
#include "emulator/flow/solver.h"

#include "emulator/domain/rules.h"

namespace unspool {
namespace {

using Kind = Value::Kind;

// A block's state is worked out afresh from its predecessors, because a stack pointer that gets a
// name replaces a known one, and should not be joined with it. That need not end, so after this
// many visits the results accumulate.
constexpr uint8_t kFreshVisits = 6;
constexpr size_t kMaxMeanVisits = 64;

// Whether `other` has the caller's values in every place where `state` has them.
bool keeps_all_homes(const Arch& arch, const State& state, const State& other) {
  if (state[kSp] != other[kSp]) return false;
  for (const Register reg : arch.all()) {
    if (state[reg] != other[reg] && (state[reg].is_preserved() || other[reg].is_preserved()))
      return false;
  }
  const auto is_save = [](const Slot& slot) { return slot.contents.is_preserved(); };
  return std::ranges::equal(state.slots() | std::views::filter(is_save),
                            other.slots() | std::views::filter(is_save));
}

}  // namespace

Solver::Solver(const Image& image, Graph& graph, TransferFunctions& transfer, Callees& callees,
               StatedRows& rows)
    : image_(image),
      arch_(image.arch),
      graph_(graph),
      transfer_(transfer),
      callees_(callees),
      rows_(rows),
      scratch_registers_(arch_.all() - arch_.callee_saved - RegisterSet::of(kSp)) {}

const Disagreement* Solver::disagreement(Value merged) const {
  const auto found =
      merged.is(Kind::merged) ? disagreements_.find(merged.id()) : disagreements_.end();
  return found == disagreements_.end() ? nullptr : &found->second;
}

int64_t Solver::highest_offset(Value sp) const {
  if (sp.shares_base(Value::cfa())) return sp.offset();
  const Disagreement* paths = disagreement(sp);
  if (paths == nullptr || paths->highest == Disagreement::kUnbounded || paths->highest == INT64_MIN)
    return Disagreement::kUnbounded;
  return paths->highest + sp.offset();
}

bool Solver::is_impossible(const Edge& edge) const {
  const Node& last = graph_.last_of(edge.from);
  if (last->flow != Flow::jump || !last.is_conditional()) return false;
  return TransferFunctions::is_impossible(
      edge.kind == Edge::Kind::next ? !last.condition : last.condition, after_[edge.from]);
}

const State& Solver::state_along(uint32_t block, Edge::Kind kind) {
  const Node& last = graph_.last_of(block);
  if (kind == Edge::Kind::landing_pad) {
    // The unwinder drops the pushed arguments, whether or not the callee would have.
    const RangedRow* stated = rows_.at(last.address);
    const int64_t dropped = int64_t{stated == nullptr ? 0 : stated->row.args_size} - last.pops();
    if (dropped == 0) return after_[block];
    along_ = after_[block];
    along_.set(kSp, transfer_.plus(along_[kSp], dropped));
    return along_;
  }
  if (!last.is_conditional() || last->flow == Flow::next || last->flow == Flow::call)
    return after_[block];
  const bool skips = kind == Edge::Kind::next;
  if (const auto split = after_skipping_.find(block); split != after_skipping_.end())
    return skips ? split->second : after_[block];
  const Condition holds = skips ? !last.condition : last.condition;
  if (!TransferFunctions::is_informative(holds, after_[block])) return after_[block];
  along_ = after_[block];
  TransferFunctions::assume(holds, along_);
  return along_;
}

void Solver::merge(State& state, const State& other, uint32_t block, uint32_t name,
                   std::array<Address, 2> from) {
  const std::array pointers{state[kSp], other[kSp]};
  state.join_with(other);
  state.mark_all_changed();
  if (pointers[0] == pointers[1]) return;
  const bool foreign = pointers[0].is(Kind::foreign) || pointers[1].is(Kind::foreign);
  const Value named(foreign ? Kind::foreign : Kind::merged, name, 0);
  const bool is_news = !pointers[0].shares_base(named) && !pointers[1].shares_base(named);
  if (!foreign) {
    const auto known =
        disagreements_.try_emplace(name, Disagreement{pointers, from, block, INT64_MIN}).first;
    if (is_news) {
      known->second.values = pointers;
      known->second.from = from;
    }
    for (const Value sp : pointers) {
      // A loop that pops has no bound.
      const int64_t own = sp.offset() > 0 ? Disagreement::kUnbounded : INT64_MIN;
      known->second.highest =
          std::max(known->second.highest, sp.shares_base(named) ? own : highest_offset(sp));
    }
  }
  state.set(kSp, named);
}

// A weak edge that conflicts with another cannot be taken. The stated row only says which is which.
Solver::Choice Solver::choose(const State& state, const State& weak, Address address,
                              bool can_replace) {
  if (keeps_all_homes(arch_, state, weak)) return Choice::join;
  if (const RangedRow* stated = rows_.at(address)) {
    const RegisterSet registers = image_.callee_saved_at(address);
    const bool state_fits = row_fits(state, stated->row, registers);
    if (state_fits != row_fits(weak, stated->row, registers)) {
      if (state_fits) return Choice::keep;
      if (can_replace) return Choice::replace;
    }
  }
  return can_share_a_row(arch_, state, weak) ? Choice::join : Choice::keep;
}

bool Solver::gather(uint32_t block, State& state) {
  const uint32_t first = graph_.block(block).first;
  const Address address = graph_.nodes()[first].address;
  bool has_state = block == 0;
  bool is_certain = has_state;
  Address source = address;
  if (has_state) state = *initial_;
  const std::span<const uint32_t> edges = graph_.edges_in(block);
  for (const uint32_t& index : edges) {
    Edge& edge = graph_.edge(index);
    if (!reached(edge.from) || (!options_.takes_guesses && (edge.is_guess || edge.is_ignored)))
      continue;
    if (is_impossible(edge)) continue;
    const State& incoming = state_along(edge.from, edge.kind);
    Choice choice = has_state ? Choice::join : Choice::replace;
    if (has_state && edge.is_weak()) choice = choose(state, incoming, address, !is_certain);
    edge.is_ignored = choice == Choice::keep;
    if (choice == Choice::join) {
      merge(state, incoming, block, first, {source, graph_.last_of(edge.from).address});
    } else if (choice == Choice::replace) {
      if (has_state) {
        for (const uint32_t earlier : std::span(edges.data(), &index))
          graph_.edge(earlier).is_ignored = true;
      }
      state = incoming;
      source = graph_.last_of(edge.from).address;
    }
    has_state = true;
    is_certain |= !edge.is_weak();
  }
  return has_state;
}

[[gnu::always_inline]] inline void Solver::step(const Node& node, State& state,
                                                Observer* observer) {
  if (observer != nullptr) observer->before(node, state);
  transfer_.execute(node, &node - graph_.nodes().data(), state);
  if (node->flow == Flow::call) call(node, state, observer);
}

// Conditional instructions split the state: `state` is the one in which `condition` holds, and
// `skipping_` the other. They stay apart for as long as instructions test that same condition.
void Solver::run(uint32_t block, State& state, Observer* observer, uint32_t end) {
  const std::vector<Node>& nodes = graph_.nodes();
  Condition condition = Condition::always;
  const auto rejoin = [&](uint32_t index) {
    if (condition == Condition::always) return;
    // The node's first name is for the values that it makes.
    merge(state, skipping_, block, nodes.size() + index,
          {nodes[index].address, nodes[index].address});
    condition = Condition::always;
  };
  state.mark_all_changed();
  transfer_.is_sure_to_run = block == 0;
  for (uint32_t index = graph_.block(block).first; index < end; ++index) {
    const Node& node = nodes[index];
    const bool only_branches = node->flow == Flow::jump && node->is_direct();
    if (condition == Condition::always && (only_branches || !node.is_conditional())) [[likely]] {
      step(node, state, observer);
      continue;
    }
    if (node.condition == !condition) {
      std::swap(state, skipping_);
      condition = node.condition;
    } else if (node.condition != condition) {
      rejoin(index - 1);
      if (node.is_conditional() && !only_branches) {
        condition = node.condition;
        skipping_ = state;
        TransferFunctions::assume(condition, state);
        TransferFunctions::assume(!condition, skipping_);
      }
    }
    if (observer != nullptr && condition != Condition::always) {
      skipping_.mark_all_changed();
      observer->before(node, skipping_);
      state.mark_all_changed();
    }
    step(node, state, observer);
    const bool is_call = node.calls_out();
    if (is_call && condition != Condition::always && node.callee->never_returns) state = skipping_;
    if (node.sets_flags || is_call) rejoin(index);
  }
  if (nodes[end - 1]->flow == Flow::next) rejoin(end - 1);
  is_split_ = condition != Condition::always;
}

// Returns whether the block's result changed.
bool Solver::visit(uint32_t block) {
  constexpr uint64_t kStepsBetweenCharges = 1 << 16;
  steps_ += graph_.block(block).end - graph_.block(block).first + graph_.edges_in(block).size();
  if (steps_ > kStepsBetweenCharges) settle_charges();
  if (!gather(block, working_)) return false;
  Observer* screen = visits_[block] == 0 ? options_.screen : nullptr;
  run(block, working_, screen, graph_.block(block).end);
  screened_[block] = screen != nullptr && !screen->take_interest();
  const Node& last = graph_.last_of(block);
  if (last->flow == Flow::jump && !last->is_direct()) {
    const Value target = working_[last->target];
    if (target.is(Kind::table_entry) || target.is(Kind::table))
      first_tables_.try_emplace(block, target);
  }
  for (unsigned i = 0; i < kTemporaries; ++i) {
    if (last->target != temporary(arch_, i) || last->flow == Flow::call)
      working_.set(temporary(arch_, i), {});
  }

  bool changed = visits_[block] == 0;
  const auto update = [&](State& stored, State& fresh) {
    if (visits_[block] >= kFreshVisits) {
      const Value sp = fresh[kSp];
      fresh.widen_with(stored);
      fresh.set(kSp, sp);
    }
    changed = changed || !(stored == fresh);
    if (changed) stored = fresh;
  };
  update(after_[block], working_);
  if (is_split_) update(after_skipping_[block], skipping_);
  visits_[block] = std::min<uint8_t>(visits_[block] + 1, kFreshVisits);
  return changed;
}

bool Solver::solve(const State& initial, Options options) {
  initial_ = &initial;
  options_ = options;
  const std::vector<uint32_t>& order = graph_.order();
  if (after_.size() < graph_.block_count()) after_.resize(graph_.block_count());
  after_skipping_.clear();
  first_tables_.clear();
  disagreements_.clear();
  spoiled_ = {};
  calls_that_return_.clear();
  visits_.assign(graph_.block_count(), 0);
  screened_.assign(graph_.block_count(), 0);
  dirty_.assign(order.size(), 0);
  dirty_[0] = 1;

  size_t budget = kMaxMeanVisits * (order.size() + graph_.edges().size());
  for (size_t start = 0; start < order.size();) {
    size_t rank = std::exchange(start, order.size());
    for (; rank < order.size(); ++rank) {
      if (dirty_[rank] == 0) {
        const auto* next =
            static_cast<const uint8_t*>(std::memchr(&dirty_[rank], 1, order.size() - rank));
        if (next == nullptr) break;
        rank = next - dirty_.data();
      }
      dirty_[rank] = 0;
      if (__builtin_sub_overflow(budget, 1 + graph_.edges_in(order[rank]).size(), &budget)) {
        settle_charges();
        return false;
      }
      if (!visit(order[rank])) continue;
      for (const Edge& edge : graph_.edges_out(order[rank])) {
        const uint32_t successor = graph_.block(edge.to).rank;
        dirty_[successor] = 1;
        if (successor <= rank) start = std::min<size_t>(start, successor);
      }
    }
  }
  settle_charges();
  return true;
}

void Solver::settle_charges() { image_.charge(std::exchange(steps_, 0)); }

void Solver::replay(Observer& observer, bool skips_screened) {
  for (uint32_t block = 0; block < graph_.block_count(); ++block) {
    if (!reached(block) || (skips_screened && screened_[block] != 0) || !gather(block, working_))
      continue;
    // The nops after a call that turned out not to return never run.
    uint32_t end = graph_.block(block).end;
    const auto edges = graph_.edges_out(block);
    if (graph_.last_of(block)->is_nop && !edges.empty() &&
        edges[0].kind == Edge::Kind::after_call && edges[0].is_ignored) {
      const Node* call = graph_.final_call(block);
      if (call == nullptr) continue;
      end = call - graph_.nodes().data() + 1;
    }
    run(block, working_, &observer, end);
  }
}

}  // namespace unspool
