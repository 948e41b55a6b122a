#include "emulator/flow/function.h"

namespace unspool {
namespace {

using Kind = Value::Kind;
using AfterCall = Node::AfterCall;

// Each round solves the whole graph again, so their number is bounded by the work that they take.
constexpr size_t kMinRounds = 24;
constexpr size_t kNodesPerExtraRound = 2'000'000;

constexpr size_t kMaxGuessedEdges = 1 << 20;

bool is_indirect(const Node& node) {
  return (node->flow == Flow::jump || node->flow == Flow::ret) && !node->is_direct();
}

Finding obstacle(const Node& node, Cause cause) {
  return {{node.address, node.end()}, cause, node.thumb};
}

}  // namespace

void join_ranges(const Image& image, std::vector<Range>& ranges) {
  if (!std::ranges::is_sorted(ranges)) std::ranges::stable_sort(ranges);
  size_t count = 0;
  for (const Range range : ranges) {
    Range* last = count == 0 ? nullptr : &ranges[count - 1];
    if (last != nullptr &&
        (range.begin <= last->end || image.past_padding(last->end, range.begin) >= range.begin)) {
      last->end = std::max(last->end, range.end);
    } else {
      ranges[count++] = range;
    }
  }
  ranges.resize(count);
}

Function::Function(const Image& image, Decoder& decoder, StatedRows& rows)
    : image_(image),
      rows_(rows),
      callees_(image, decoder),
      machine_(image),
      graph_(image, decoder, callees_, rows),
      solver_(image, graph_, machine_, callees_, rows),
      tables_(image, decoder, graph_, machine_, rows) {}

void Function::solve() {
  machine_.data_in_code.clear();
  machine_.code_pointers.clear();
  is_complete_ = solver_.solve(initial_, options_);
}

void Function::analyse(CodeAddress root, const State& initial, const Plan& plan) {
  initial_ = initial;
  options_ = {.looks_into_callees = plan.effort != Effort::quick, .screen = plan.screen};
  guidance_.cut_calls.clear();
  guidance_.barred_targets.clear();
  guidance_.is_quick = plan.effort == Effort::quick;
  guidance_.stops_at_early_jumps = !plan.is_speculative;
  const auto start_over = [&] {
    machine_.forget();
    tables_.reset(plan.effort == Effort::bold);
    graph_.reset(root, &guidance_);
  };
  start_over();
  for (size_t round = 0;; ++round) {
    is_complete_ = round < kMinRounds + kNodesPerExtraRound / (graph_.nodes().size() + 1000) &&
                   graph_.build(plan.max_nodes);
    is_complete_ ? solve() : image_.charge(graph_.nodes().size());
    if (!is_complete_) break;
    const bool found_targets = resolve_jumps();
    if (cut_impossible_returns() || (!plan.insists && bar_doubtful_targets())) {
      start_over();
    } else if (!follow_exits() && !found_targets && !try_last_resorts()) {
      break;
    }
  }
  options_.screen = nullptr;
  collect_endings();
}

// Where no FDE says where a function ends, a call that does not return seems to run on into
// whatever is next. Data that the code loads shows that, and so does a frame that makes no sense.
bool Function::cut_impossible_returns() {
  const size_t known = guidance_.cut_calls.size();
  std::vector<Range>& data = machine_.data_in_code;
  std::ranges::sort(data);
  const bool has_bounds = graph_.home().is_exact();
  if (data.empty() && has_bounds) return false;

  for (const Node& node : graph_.nodes()) {
    const bool may_stop = node->flow == Flow::call || node.after_call == AfterCall::guessed;
    if (!may_stop || node.after_call == AfterCall::cut || !solver_.reached(node.block)) continue;
    const auto next = std::ranges::lower_bound(data, node.end(), {}, &Range::begin);
    const bool before_data = next != data.end() && next->begin - node.end() <= 16 &&
                             image_.past_padding(node.end(), next->begin) >= next->begin;
    const bool stops = before_data || (!has_bounds && precedes_unused_alignment(node));
    if (stops && !node.is_conditional()) guidance_.cut_calls.insert(node.address);
  }
  if (guidance_.cut_calls.size() > known || has_bounds) return guidance_.cut_calls.size() > known;

  for (const uint32_t block : graph_.order()) {
    if (!solver_.reached(block)) continue;
    const std::optional<uint32_t> blamed = call_to_blame(block);
    // Later faults may only follow from this one.
    if (blamed && guidance_.cut_calls.insert(graph_.nodes()[*blamed].address).second &&
        !image_.arch.link_register)
      break;
  }
  return guidance_.cut_calls.size() > known;
}

// Compilers align only what is jumped to, or starts a function.
bool Function::precedes_unused_alignment(const Node& call) const {
  constexpr uint64_t kFunctionAlignment = 16;
  if (call.callee == nullptr || call.callee->pops || call.after_call != AfterCall::returns)
    return false;
  const Address next = image_.past_padding(call.end(), call.end() + 4 * kFunctionAlignment);
  const uint32_t node = graph_.node_at(next);
  return next - call.end() > image_.arch.instruction_alignment && next % kFunctionAlignment == 0 &&
         node != kNoIndex && !graph_.nodes()[node].is_leader;
}

std::optional<uint32_t> Function::call_to_blame(uint32_t block) {
  const State& state = solver_.state_after(block);
  const Node& last = graph_.last_of(block);
  // Only a function's first instructions save the link register or return through it.
  for (const Slot& slot : state.slots()) {
    if (slot.contents.is(Kind::stale_link)) return slot.contents.id();
  }
  if (is_indirect(last) && state[last->target].is(Kind::stale_link))
    return state[last->target].id();

  // Without one, the return of the next function pops what was on top at our call.
  const bool returns_elsewhere = last->flow == Flow::ret && !image_.arch.link_register &&
                                 state[last->target] == Value() && state[kSp].is(Kind::stack) &&
                                 state[kSp].offset() < 0;
  if (last->flow != Flow::undecodable && !returns_elsewhere) return std::nullopt;
  for (uint32_t at = block; at != kNoIndex; at = graph_.block(at).parent) {
    for (uint32_t index = graph_.block(at).end; index-- > graph_.block(at).first;) {
      const Node& node = graph_.nodes()[index];
      if (node->flow != Flow::call || node.after_call == AfterCall::is_local || node.callee->pops)
        continue;
      if (!returns_elsewhere) return index;
      const Address next = image_.past_padding(node.end(), node.end() + 64);
      if (next % image_.arch.stack_alignment == 0 && next > node.end()) return index;
    }
    if (!returns_elsewhere) break;
  }
  return std::nullopt;
}

bool Function::is_tail_call(const Exit& exit, const State& state) {
  if (!state.is_like_entry(image_.arch)) return false;
  // A speculation may be the middle of a function, which only shows where that returns.
  const Address target = exit.target.address;
  if (!guidance_.stops_at_early_jumps && exit.kind == Edge::Kind::taken &&
      !image_.is_function_start(target) && !image_.region_at(target).is_exact() &&
      !callees_.is_stub(exit.target)) {
    return false;
  }
  // A register that is only saved, not yet restored, shows that the function goes on.
  for (const Register reg : image_.arch.callee_saved) {
    if (state[reg] != Value::entry(reg) &&
        std::ranges::count(state.slots(), Value::entry(reg), &Slot::contents) > 0)
      return false;
  }
  return exit.kind != Edge::Kind::landing_pad;
}

bool Function::bar_doubtful_targets() {
  const size_t known = guidance_.barred_targets.size();
  for (uint32_t block = 1; graph_.region_count() > 1 && block < graph_.block_count(); ++block) {
    const Address address = graph_.nodes()[graph_.block(block).first].address;
    const Region& region = *graph_.region_of(address);
    if (region.range.begin != address || !region.is_exact() || &region == &graph_.home() ||
        !solver_.reached(block))
      continue;
    const RangedRow* stated = rows_.at(address);
    const bool is_denied =
        stated != nullptr && std::ranges::none_of(graph_.edges_in(block), [&](uint32_t index) {
          const Edge& edge = graph_.edge(index);
          if (!solver_.reached(edge.from) ||
              graph_.region_of(graph_.last_of(edge.from).address) == &region)
            return false;
          const State& state = solver_.state_along(edge.from, edge.kind);
          return state[kSp].is(Kind::foreign) ||
                 row_fits(state, stated->row, image_.arch.callee_saved);
        });
    if (is_denied) guidance_.barred_targets.insert(address);
  }
  return guidance_.barred_targets.size() > known;
}

bool Function::follow_exits() {
  bool grew = false;
  for (const Exit& exit : graph_.exits()) {
    const Address target = exit.target.address;
    if (!solver_.reached(exit.block) || !image_.is_code(target)) continue;
    const bool is_nearby = graph_.region_of(target) != nullptr;
    const bool may_leave =
        !is_nearby || (exit.kind == Edge::Kind::taken && !graph_.home().is_exact() &&
                       graph_.node_at(target) == kNoIndex);
    if (may_leave && is_tail_call(exit, solver_.state_along(exit.block, exit.kind))) continue;
    if (is_nearby) {
      grew |= graph_.follow(exit.target);
      continue;
    }
    if (image_.is_unreachable_label(target) || callees_.is_stub(exit.target)) continue;

    // A compiler lets the paths that cannot happen run off the end, or jump there.
    const Region& from = *graph_.region_of(graph_.last_of(exit.block).address);
    const Region to = image_.region_at(target);
    const RangedRow* stated = to.is_exact() ? rows_.at(target) : nullptr;
    const bool looks_like_function =
        stated != nullptr ? target == to.range.begin && is_entry_row(image_.arch, stated->row)
                          : image_.is_function_start(target);
    if (target == from.range.end) {
      const bool runs_on =
          stated != nullptr ? row_fits(solver_.state_along(exit.block, exit.kind), stated->row, {})
                            : image_.past_padding(target, target + 16) == target &&
                                  exit.kind != Edge::Kind::after_call;
      if (looks_like_function || !runs_on) continue;
    }
    if (looks_like_function && image_.is_function_start(target) &&
        (stated != nullptr || callees_.at(exit.target).never_returns))
      continue;
    grew |= graph_.follow(exit.target);
  }
  return grew;
}

// Until a lazy slot is bound, it leads to the code that calls the resolver. A linker writes such
// code for an ifunc too, though its slot may never lead there.
std::optional<JumpTarget> Function::unbound_target(const Node& jump, Address slot) const {
  const Relocation* relocation = image_.elf.relocation_at(slot);
  const Bytes bytes = image_.elf.bytes_at(slot);
  if (relocation == nullptr || bytes.size() < image_.arch.word_size) return std::nullopt;
  if (relocation->kind != Relocation::Kind::lazy_call && !relocation->resolver) return std::nullopt;
  const Address stored = ByteReader(bytes).sized(image_.arch.word_size);
  if (stored != 0 && stored != relocation->target && image_.is_code(stored))
    return JumpTarget{image_.code_address(stored), false};
  const Region& region = *graph_.region_of(jump.address);
  const bool more_follows = region.is_exact() && region.range.begin < graph_.nodes()[0].address &&
                            jump.address == graph_.nodes()[0].address &&
                            jump.end() < region.range.end &&
                            image_.past_padding(jump.end(), region.range.end) == jump.end();
  return more_follows ? std::optional(JumpTarget{jump.next(), true}) : std::nullopt;
}

bool Function::resolve_jumps() {
  bool grew = false;
  unresolved_.clear();
  for (const uint32_t block : graph_.order()) {
    const Node& jump = graph_.last_of(block);
    if (!is_indirect(jump) || !solver_.reached(block)) continue;
    const State& state = solver_.state_after(block);
    const Value destination = state[jump->target];
    if (destination.is_return_address()) continue;

    std::vector<JumpTarget> targets;
    if (const std::optional<Address> pointer = image_.as_address(destination)) {
      const CodeAddress target = image_.destination_of(jump, *pointer);
      const bool stays =
          graph_.region_of(target.address) != nullptr || !state.is_like_entry(image_.arch);
      if (stays && image_.is_code(target.address)) targets.push_back({target, false});
    } else if (destination.is(Kind::external)) {
      if (const std::optional<JumpTarget> unbound =
              unbound_target(jump, image_.address_at(destination.offset())))
        targets.push_back(*unbound);
    } else {
      const bool is_table = destination.is(Kind::table_entry) || destination.is(Kind::table);
      const Value table = is_table ? destination : solver_.first_table_seen(block);
      if (table != Value()) targets = tables_.targets_from_table(jump, table, state, is_table);
      if (targets.empty() && jump->flow == Flow::jump) unresolved_.push_back(block);
    }
    grew |= graph_.set_targets(graph_.block(block).end - 1, std::move(targets));
  }
  return grew;
}

bool Function::has_holes() const {
  std::vector<Range> known = reached();
  known.insert(known.end(), machine_.data_in_code.begin(), machine_.data_in_code.end());
  const Range home = graph_.home().range;
  known.push_back({home.end, home.end});
  join_ranges(image_, known);
  return std::ranges::none_of(
      known, [&](Range range) { return range.begin <= home.begin && range.end >= home.end; });
}

bool Function::try_last_resorts() {
  bool grew = false;
  std::vector<uint32_t> jumps = unresolved_;
  const auto may_be_tail_call = [&](uint32_t block) {
    return solver_.state_after(block).is_like_entry(image_.arch);
  };
  if (!jumps.empty() && !(graph_.home().is_exact() && has_holes()))
    std::erase_if(jumps, may_be_tail_call);
  const bool has_unknown_targets = !jumps.empty();
  const std::vector<Address> labels = jumps.empty() ? std::vector<Address>() : tables_.labels();
  for (const uint32_t block :
       jumps |
           std::views::take(jumps.size() * labels.size() <= kMaxGuessedEdges ? jumps.size() : 0)) {
    grew |= graph_.set_targets(
        graph_.block(block).end - 1,
        tables_.guess_among(labels, graph_.last_of(block), solver_.state_after(block)));
  }
  return grew || graph_.release_withheld_calls([&](const Node& call, Address resumes_at) {
    if (!solver_.reached(call.block)) return AfterCall::withheld;
    if (resumes_at >= graph_.region_of(call.address)->range.end) return AfterCall::cut;
    if (call.callee != nullptr && !call.callee->never_returns && !has_unknown_targets)
      return AfterCall::released;
    // The compiler may not have known that the call does not return, and left code after it.
    const RangedRow* stated = rows_.at(resumes_at);
    const bool fits = stated != nullptr && !stated->row.calls_only &&
                      row_fits(solver_.state_after(call.block), stated->row, {});
    return fits ? AfterCall::guessed : AfterCall::withheld;
  });
}

void Function::add_indirect_ending(uint32_t block) {
  const Node& last = graph_.last_of(block);
  const State& state = solver_.state_after(block);
  const Value destination = state[last->target];
  const bool has_targets =
      std::ranges::count(graph_.edges_out(block), Edge::Kind::table, &Edge::kind) > 0;
  const bool left_frame = image_.arch.link_register || last->flow == Flow::jump;
  // An exception handler is entered with a computed adjustment to SP.
  if ((state[kSp].is(Kind::foreign) || (state[kSp].is(Kind::dynamic) && destination == Value() &&
                                        !state[kFp].is_stack() && left_frame)) &&
      !destination.is_return_address() && !has_targets) {
    endings_.switches_stacks = true;
  } else if (destination.is_return_address()) {
    const bool balances = state[kSp] == Value::cfa(last->pops);
    balances ? void(++endings_.balanced) : endings_.unbalanced.push_back(block);
    endings_.breaks_abi |= balances && !state.is_balanced(image_.arch, last->pops);
  } else if (state.is_like_entry(image_.arch) && last->flow == Flow::jump) {
    if (!has_targets || destination.is(Kind::external)) ++endings_.balanced;
    const std::optional<Address> pointer = image_.as_address(destination);
    if (pointer && !has_targets) endings_.tail_calls.push_back(image_.code_address(*pointer));
  } else if (has_targets || destination.is(Kind::external)) {
    return;
  } else if (last->flow == Flow::jump) {
    endings_.obstacles.push_back(obstacle(last, Cause::indirect_jump));
  } else if (!state.is_like_entry(image_.arch) ||
             std::ranges::count(graph_.nodes(), AfterCall::is_local, &Node::after_call) == 0) {
    // The exception is a retpoline, which jumps by returning from a call to itself.
    endings_.unbalanced.push_back(block);
  }
}

bool Function::leaves_with_frame(const Exit& exit) {
  const State& state = solver_.state_along(exit.block, exit.kind);
  const bool has_frame = state[kSp].is(Kind::stack) && !state.is_like_entry(image_.arch);
  return !graph_.home().is_exact() && exit.kind == Edge::Kind::taken && has_frame &&
         callees_.is_stub(exit.target) && !callees_.at(exit.target).never_returns;
}

void Function::collect_endings() {
  endings_ = {};
  if (!is_complete_) return;
  for (const uint32_t block : graph_.order()) {
    if (!solver_.reached(block)) continue;
    const Node& last = graph_.last_of(block);
    if (last->flow == Flow::undecodable)
      endings_.obstacles.push_back(obstacle(last, Cause::undecodable));
    if (is_indirect(last)) add_indirect_ending(block);
  }
  for (const Exit& exit : graph_.exits()) {
    if (!solver_.reached(exit.block)) continue;
    const Address end = graph_.region_of(graph_.last_of(exit.block).address)->range.end;
    if (!image_.is_code(exit.target.address)) {
      endings_.leaves_code |= exit.target.address != end;
    } else if (is_tail_call(exit, solver_.state_along(exit.block, exit.kind)) &&
               !image_.is_unreachable_label(exit.target.address) &&
               !guidance_.barred_targets.contains(exit.target.address)) {
      const bool runs_off = exit.target.address == end && exit.kind != Edge::Kind::taken;
      if (!runs_off) ++endings_.balanced;
      if (exit.target.address != end || image_.past_padding(end, end + 16) == end)
        endings_.tail_calls.push_back(exit.target);
    } else if (leaves_with_frame(exit)) {
      endings_.unbalanced.push_back(exit.block);
    }
  }
}

std::vector<Range> Function::reached() const {
  std::vector<Range> ranges;
  for (uint32_t block = 0; is_complete_ && block < graph_.block_count(); ++block) {
    if (!solver_.reached(block)) continue;
    const Range range{graph_.nodes()[graph_.block(block).first].address,
                      graph_.last_of(block).end()};
    if (!ranges.empty() && ranges.back().end == range.begin) {
      ranges.back().end = range.end;
    } else {
      ranges.push_back(range);
    }
  }
  join_ranges(image_, ranges);
  return ranges;
}

bool Function::has_guesses() const { return std::ranges::any_of(graph_.edges(), &Edge::is_guess); }

void Function::drop_guesses() {
  options_.takes_guesses = false;
  solve();
}

bool Function::doubts_sp() const {
  for (uint32_t block = 0; block < graph_.block_count(); ++block) {
    if (std::ranges::any_of(graph_.edges_out(block), &Edge::is_ignored)) return true;
  }
  return image_.arch.callee_may_pop != 0 &&
         std::ranges::any_of(graph_.nodes(), [](const Node& node) {
           return node->flow == Flow::call && !node.callee->pops;
         });
}

}  // namespace unspool
