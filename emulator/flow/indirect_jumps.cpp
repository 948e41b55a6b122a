// The edges that only values can show.
//
// A jump through a register goes to a known address, through a lazily bound slot, or by a table.
// Where its value says nothing, it is guessed to go to each label whose address is taken and whose
// stated row suits the state. Last of all, calls that seemed not to return are let through to code
// that nothing else has reached.
#include "emulator/flow/indirect_jumps.h"

#include "emulator/flow/continuations.h"

namespace unspool {
namespace {

using Kind = Value::Kind;
using AfterCall = Node::AfterCall;

constexpr size_t kMaxGuessedEdges = 1 << 20;

// See share_targets().
constexpr size_t kLeastTargetsToShare = 64;
constexpr size_t kMostHubs = 16;  // for one table

}  // namespace

IndirectJumps::IndirectJumps(Workspace& work, Decoder& decoder)
    : work_(work),
      decoder_(decoder),
      tables_(work.image, decoder, work.graph, work.transfer, work.rows) {}

// Until a lazy slot is bound, it leads to the code that calls the resolver. A linker writes such
// code for an ifunc too, though its slot may never lead there.
std::optional<JumpTarget> IndirectJumps::unbound_target(const Node& jump, Address slot) const {
  const Image& image = work_.image;
  const Relocation* relocation = image.program.relocation_at(slot);
  const Bytes bytes = image.program.bytes_at(slot);
  if (relocation == nullptr || bytes.size() < image.arch.word_size) return std::nullopt;
  if (relocation->kind != Relocation::Kind::lazy_call && !relocation->resolver) return std::nullopt;
  const Address stored = ByteReader(bytes).sized(image.arch.word_size);
  if (stored != 0 && stored != relocation->target && image.is_code(stored))
    return JumpTarget{image.arch.code_address(stored), false};

  const Region& region = *work_.graph.region_of(jump.address);
  const bool is_whole_stub = jump.address == work_.graph.nodes()[0].address;
  const bool is_among_stubs =
      region.is_exact() && region.range.begin < jump.address && jump.end() < region.range.end;
  if (!is_whole_stub || !is_among_stubs) return std::nullopt;
  if (image.past_padding(jump.end(), region.range.end) != jump.end()) return std::nullopt;
  return JumpTarget{jump.next(), true};
}

// Each handler of an interpreter ends with a jump that may lead to all the others, which would take
// a square number of edges. So the first such jump is a hub: the others lead to it, and only it to
// the handlers. A jump from another frame is a hub of its own.
std::vector<JumpTarget> IndirectJumps::share_targets(
    uint32_t block, Value table, FunctionRef<std::vector<JumpTarget>()> find_own) {
  const Graph& graph = work_.graph;
  const CodeAddress jump{graph.last_of(block).address, graph.last_of(block).mode};
  const State& state = work_.solver.state_after(block);
  std::vector<CodeAddress>& hubs = hubs_[table.sort_key()];
  if (std::ranges::count(hubs, jump) > 0) return find_own();
  for (const CodeAddress hub : hubs) {
    const uint32_t other = graph.nodes()[graph.node_at(hub.address)].block;
    const RangedRow* stated = work_.rows.at(hub.address);
    const bool has_same_frame =
        stated != nullptr && !stated->row.calls_only
            ? row_fits(state, stated->row, work_.image.callee_saved_at(hub.address))
            : work_.solver.state_after(other)[kSp] == state[kSp];
    if (work_.solver.reached(other) && has_same_frame) return {{hub, true}};
  }
  std::vector<JumpTarget> targets = find_own();
  const bool are_guesses = std::ranges::all_of(targets, &JumpTarget::is_guess);
  if (targets.size() >= kLeastTargetsToShare && are_guesses && hubs.size() < kMostHubs &&
      !graph.last_of(block).is_conditional() && !graph.last_of(block).moves_sp())
    hubs.push_back(jump);
  return targets;
}

std::vector<JumpTarget> IndirectJumps::targets_of(uint32_t block) {
  const Image& image = work_.image;
  const Node& jump = work_.graph.last_of(block);
  const State& state = work_.solver.state_after(block);
  const Value destination = work_.with_passed_base(state[jump->target]);
  std::vector<JumpTarget> targets;
  if (const std::optional<Address> pointer = image.as_address(destination)) {
    const CodeAddress target = image.destination_of(jump, *pointer);
    const bool stays =
        work_.graph.region_of(target.address) != nullptr || !state.is_like_entry(image.arch);
    if (stays && image.is_code(target.address)) targets.push_back({target, false});
  } else if (destination.is(Kind::external)) {
    if (const auto unbound = unbound_target(jump, image.address_at(destination.offset())))
      targets.push_back(*unbound);
  } else {
    const bool is_table = destination.is(Kind::table_entry) || destination.is(Kind::table);
    const Value table = is_table ? destination : work_.solver.first_table_seen(block);
    if (table != Value::overwritten()) {
      targets = share_targets(
          block, table, [&] { return tables_.targets_from_table(jump, table, state, is_table); });
    }
    if (targets.empty()) targets = continuations_of(work_, block);
    if (targets.empty() && jump->flow == Flow::jump) unresolved_.push_back(block);
  }
  return targets;
}

bool IndirectJumps::resolve() {
  bool grew = false;
  unresolved_.clear();
  for (const uint32_t block : work_.graph.order()) {
    const Node& jump = work_.graph.last_of(block);
    if (!jump.is_indirect_exit() || !work_.solver.reached(block)) continue;
    if (work_.solver.state_after(block)[jump->target].is_return_address()) continue;
    grew |= work_.graph.set_targets(block, targets_of(block));
  }
  return grew;
}

bool IndirectJumps::guess() {
  Graph& graph = work_.graph;
  std::vector<uint32_t> jumps = unresolved_;
  // A jump without a frame is taken for a tail call, unless some code needs it to be reached.
  if (!jumps.empty() && !(graph.home().is_exact() && work_.has_holes())) {
    std::erase_if(jumps, [&](uint32_t block) {
      return work_.solver.state_after(block).is_like_entry(work_.image.arch);
    });
  }
  if (jumps.empty()) return release_withheld_calls(false);

  const bool grew = guess_among(tables_.labels(), jumps);
  return grew || release_withheld_calls(true) || guess_holes(jumps);
}

bool IndirectJumps::guess_among(std::vector<Address> labels, std::span<const uint32_t> jumps) {
  labels.insert(labels.end(), hole_starts_.begin(), hole_starts_.end());
  bool grew = false;
  size_t weighed = 0;
  for (const uint32_t block : jumps) {
    if (weighed + labels.size() > kMaxGuessedEdges) break;
    const auto guess = [&] {
      weighed += labels.size();
      return tables_.guess_among(labels, work_.graph.last_of(block),
                                 work_.solver.state_after(block));
    };
    grew |= work_.graph.set_targets(block, share_targets(block, Value::lost(), guess));
  }
  return grew;
}

// An interpreter may be handed its table. What it jumps to is then the code that nothing else
// reaches.
bool IndirectJumps::guess_holes(std::span<const uint32_t> jumps) {
  const Image& image = work_.image;
  const Region& home = work_.graph.home();
  if (!home.is_exact() || !hole_starts_.empty() || image.arch.has_literal_pools ||
      !work_.guidance.known.empty())
    return false;
  for (const Range hole : image.holes_in(home.range, work_.reached())) {
    bool follows_jump = true;
    for (Cursor cursor(decoder_, image.program, {hole.begin});
         cursor.position().address < hole.end;) {
      const Located located = cursor.next();
      if (located->is_nonsense()) break;
      if (located->is_nop) continue;
      if (follows_jump) hole_starts_.push_back(located.address);
      follows_jump =
          located->flow != Flow::next && located->flow != Flow::call && !located.is_conditional();
    }
  }
  return !hole_starts_.empty() && guess_among(tables_.labels(), jumps);
}

bool IndirectJumps::release_withheld_calls(bool has_unknown_targets) {
  return work_.graph.release_withheld_calls([&](const Node& call, Address resumes_at) {
    if (!work_.solver.reached(call.block)) return AfterCall::withheld;
    if (resumes_at >= work_.graph.region_of(call.address)->range.end) return AfterCall::cut;
    // A trap under another row belongs to some path that the compiler has found impossible.
    const bool precedes_trap =
        Cursor(decoder_, work_.image.program, {resumes_at, call.mode}).next()->flow == Flow::trap;
    if (call.callee != nullptr && !call.callee->never_returns && !has_unknown_targets &&
        !precedes_trap)
      return AfterCall::released;
    // The compiler may not have known that the call does not return, and left code after it.
    const RangedRow* stated = work_.rows.at(resumes_at);
    const bool fits = stated != nullptr && !stated->row.calls_only &&
                      row_fits(work_.solver.state_after(call.block), stated->row, {});
    return fits ? AfterCall::guessed : AfterCall::withheld;
  });
}

}  // namespace unspool
