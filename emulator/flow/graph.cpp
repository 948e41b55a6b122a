// Following code: which instructions belong to a function.
//
// Decoding starts at the root and follows every direct branch. Two things cannot be read from an
// instruction, and there the stated rows steer: a call after which the row changes probably does
// not return, so what follows it is withheld, and a jump to an entry that starts inside a frame
// leads to a part of this function. Rows only ever choose which code is looked at next. Code that
// they hide stays unreached, and a function with unreached code is not proved.
#include "emulator/flow/graph.h"

namespace unspool {
namespace {

using AfterCall = Node::AfterCall;

constexpr size_t kWindowSize = 1 << 16;
constexpr size_t kMaxRegions = 256;
constexpr size_t kMaxEdgesPerNode = 8;

bool have_same_rules(const Row& a, const Row& b, int32_t pops) {
  const Location popped =
      a.cfa.base == kSp ? Location::value(kSp, int64_t{a.cfa.offset} - pops) : a.cfa;
  if ((b.cfa != a.cfa && b.cfa != popped) || a.ra != b.ra || a.moved() != b.moved()) return false;
  for (const Register reg : a.moved()) {
    if (a[reg] != b[reg]) return false;
  }
  return true;
}

// C pops at most the pointer to a result, but D, Pascal and stdcall pop all their arguments.
uint8_t as_pops(const Arch& arch, int64_t bytes) {
  return std::in_range<uint8_t>(bytes) && bytes % arch.word_size == 0 ? bytes : 0;
}

// By how much the instruction lowers SP, if it does nothing else. Otherwise zero.
int64_t lowering_of_sp(const Located& located) {
  if (located->effects.size() != 1) return 0;
  const Effect& effect = located->effects[0];
  const bool adds_constant = effect.op == Effect::Op::add && effect.to == kSp && effect.a == kSp &&
                             effect.b == kNoRegister;
  return adds_constant ? -(effect.constant + (effect.is_displaced ? located.displacement : 0)) : 0;
}

}  // namespace

Graph::Graph(const Image& image, Decoder& decoder, Callees& callees, StatedRows& rows)
    : image_(image), decoder_(decoder), callees_(callees), rows_(rows), node_window_(kWindowSize) {}

void Graph::reset(CodeAddress root, const Guidance* guidance) {
  guidance_ = guidance;
  has_frame_ = makes_frame_ = has_call_ = false;
  regions_.clear();
  nodes_.clear();
  node_overflow_.clear();
  targets_.clear();
  add_region(root.address);
  pending_.assign({root});
  // In an FDE, a call that is wrongly taken to return only adds a path, and such paths yield.
  glances_at_callees_ = guidance->is_quick && home().is_exact() &&
                        image_.arch.callee_may_pop == 0 && !image_.arch.has_literal_pools;
}

uint32_t Graph::node_at(Address address) const {
  const uint32_t index = node_window_[address % kWindowSize];
  if (index >= nodes_.size()) return kNoIndex;
  if (nodes_[index].address == address) return index;
  if (node_overflow_.empty()) return kNoIndex;
  const auto found = node_overflow_.find(address);
  return found == node_overflow_.end() ? kNoIndex : found->second;
}

const Graph::KnownRegion* Graph::find_region(Address address) const {
  const auto found = std::ranges::find_if(
      regions_, [&](auto& each) { return each.region.range.contains(address); });
  return found == regions_.end() ? nullptr : &*found;
}

const Region* Graph::region_of(Address address) const {
  const KnownRegion* known = find_region(address);
  return known == nullptr ? nullptr : &known->region;
}

bool Graph::add_region(Address address) {
  KnownRegion known{image_.region_at(address), {}};
  if (!regions_.empty() && (known.region.range.empty() || regions_.size() == kMaxRegions))
    return false;
  // An exception finds its landing pad by the table that the program runs with.
  for (const RowSource* source : image_.program.sources()) {
    const std::optional<Extent>& extent = known.region.extent;
    const Entry* entry = extent && extent->source == source
                             ? extent->entry
                             : find_containing(source->entries(), address);
    try {
      const std::optional<Address> lsda =
          entry == nullptr ? std::nullopt : source->find_lsda(*entry);
      if (lsda) known.call_sites = image_.program.call_sites(*lsda, entry->range);
    } catch (const Error&) {
      continue;  // its landing pads stay unreached, which the check reports
    }
  }
  if (!known.call_sites.empty()) image_.charge(known.call_sites.size());
  regions_.push_back(std::move(known));
  return true;
}

bool Graph::follow(CodeAddress target) {
  if (guidance_->barred_targets.contains(target.address) || is_known(target.address)) return false;
  if (const uint32_t node = node_at(target.address); node != kNoIndex) {
    const bool splits_block = !nodes_[node].is_leader;
    nodes_[node].is_leader = true;
    return splits_block;
  }
  if (find_region(target.address) == nullptr && !add_region(target.address)) return false;
  pending_.push_back(target);
  return true;
}

bool Graph::set_targets(uint32_t block, std::vector<JumpTarget> targets) {
  const uint32_t node = blocks_[block].end - 1;
  std::erase_if(targets, [&](const JumpTarget& each) {
    return each.is_guess && is_refuted(nodes_[node], each.target);
  });
  if (targets.empty() && !targets_.contains(node)) return false;
  auto& [known, changes] = targets_[node];
  // Targets found earlier stay, as guesses, if the paths through them may be what hides them now,
  // or if they keep coming and going.
  constexpr unsigned kChangesUntilSettled = 4;
  if (targets.empty() || changes >= kChangesUntilSettled) {
    for (const JumpTarget& earlier : known)
      targets.push_back({earlier.target, true, earlier.is_label});
  }
  std::ranges::sort(targets, {}, [](const JumpTarget& each) {
    return std::tuple(each.target, each.is_guess, each.is_label);
  });
  targets.erase(std::ranges::unique(targets, {}, &JumpTarget::target).begin(), targets.end());
  const bool differs =
      !std::ranges::equal(targets, known, {}, &JumpTarget::target, &JumpTarget::target);
  known = std::move(targets);
  if (differs) {
    ++changes;
    for (const JumpTarget& each : known) follow(each.target);
    return true;
  }
  // A change of certainty alone needs no new states, so the edges that exist are just relabelled.
  for (uint32_t index = blocks_[block].first_out; index < blocks_[block + 1].first_out; ++index) {
    Edge& edge = edges_[index];
    if (edge.kind != Edge::Kind::table) continue;
    const CodeAddress to{nodes_of(edge.to).front().address};
    edge.is_guess = std::ranges::lower_bound(known, to, {}, &JumpTarget::target)->is_guess;
  }
  return false;
}

bool Graph::release_withheld_calls(FunctionRef<AfterCall(const Node&, Address)> decide) {
  for (Node& node : nodes_) {
    if (node.after_call != AfterCall::withheld || node_at(resume_address(node)) != kNoIndex)
      continue;
    node.after_call = decide(node, resume_address(node));
    if (node.after_call == AfterCall::released && node.assumed_pops == 0)
      node.assumed_pops = pops_stated(node, resume_address(node));
    if (node.after_call == AfterCall::released || node.after_call == AfterCall::guessed)
      pending_.push_back(node.next());
  }
  return !pending_.empty();
}

// A jump to another entry that starts inside a frame cannot be a tail call, so it is followed at
// once.
void Graph::reach(CodeAddress target) {
  if (find_region(target.address) != nullptr) {
    pending_.push_back(target);
    return;
  }
  if (!home().is_exact() || image_.is_unreachable_label(target.address) ||
      target.address == home().range.end)
    return;
  if (callees_.is_stub(target)) return;
  if (is_stated_inside_frame(target.address)) follow(target);
}

bool Graph::is_stated_inside_frame(Address address) const {
  const RangedRow* stated = rows_.at(address);
  return stated != nullptr && !stated->row.calls_only && !image_.arch.is_entry_row(stated->row);
}

Address Graph::resume_address(const Node& call) const {
  constexpr uint64_t kLongestPadding = 256;
  const Address limit =
      std::min(find_region(call.address)->region.range.end, call.end() + kLongestPadding);
  return image_.past_padding(call.end(), limit);
}

uint8_t Graph::room_made_after(const Node& call) const {
  const uint32_t next = node_at(call.end());
  return next == kNoIndex ? 0 : as_pops(image_.arch, lowering_of_sp(nodes_[next]));
}

uint8_t Graph::pops_put_back(const Node& call) {
  const RangedRow* stated = rows_.at(call.address);
  if (stated == nullptr || stated->row.cfa.base != kSp) return 0;
  const Located next = Cursor(decoder_, image_.program, call.next()).next();
  return stated->range.contains(next.end()) ? as_pops(image_.arch, lowering_of_sp(next)) : 0;
}

uint8_t Graph::pops_stated_late(const Node& call) {
  constexpr unsigned kMostInstructions = 16;
  const RangedRow* stated = rows_.at(call.address);
  if (stated == nullptr || stated->row.cfa.base != kSp) return 0;
  const Node* node = &call;
  for (unsigned count = 0; count < kMostInstructions; ++count) {
    const uint32_t next = node_at(node->end());
    if (next == kNoIndex) break;
    node = &nodes_[next];
    if (blocks_[node->block].first == next && edges_in(node->block).size() > 1) break;
    if (const uint8_t pops = pops_stated(call, node->address); pops != 0)
      return count == 0 ? 0 : pops;
    if (node->moves_sp() || (*node)->flow != Flow::next) break;
  }
  return 0;
}

// The rows suggest what an unseen callee pops; the analysis confirms it by balance.
uint8_t Graph::pops_stated(const Node& call, Address resumes_at) {
  const RangedRow* before = rows_.at(call.address);
  const RangedRow* after = rows_.at(resumes_at);
  if (call.callee->pops || before == nullptr || after == nullptr || image_.arch.callee_may_pop == 0)
    return 0;
  const uint8_t pops =
      as_pops(image_.arch, int64_t{before->row.cfa.offset} - after->row.cfa.offset);
  return have_same_rules(before->row, after->row, pops) ? pops : 0;
}

bool Graph::changes_row(Node& call, Address resumes_at) {
  const RangedRow* before = rows_.at(call.address);
  if (before == nullptr || before->range.contains(resumes_at)) return false;
  const RangedRow* after = rows_.at(resumes_at);
  if (after == nullptr) return false;
  // Any other amount is believed only if nothing else leads on; see release_withheld_calls().
  const unsigned usual_pops = image_.arch.callee_may_pop;
  if (usual_pops != 0 && pops_stated(call, resumes_at) == usual_pops)
    call.assumed_pops = usual_pops;
  return !have_same_rules(before->row, after->row, call.pops());
}

// One that can never be reached may have no code, and so share its address with the next function.
bool Graph::is_empty_landing_pad(const CallSite& site, const Region& region) {
  if (image_.arch.code_address(site.landing_pad).address != region.range.end) return false;
  const RangedRow* stated = rows_.at(region.range.end);
  return stated == nullptr || image_.arch.is_entry_row(stated->row);
}

// Whether a subroutine's first row is its caller's, as if the call had pushed nothing. It then
// describes neither frame, and the subroutine is best judged as a function.
bool Graph::ignores_call(const Node& call, const Row& first) {
  const RangedRow* stated = rows_.at(call.address);
  return !image_.arch.link_register && call.callee->pops && stated != nullptr &&
         first.cfa.base == kSp && first.cfa == stated->row.cfa;
}

void Graph::note_call(Node& call, const Located* previous, const KnownRegion& known) {
  const Region& region = known.region;
  call.callee = &callees_.target_of(call, previous, glances_at_callees_);
  if (call->is_direct() && region.range.contains(call.destination().address)) {
    const RangedRow* stated = region.is_exact() ? rows_.at(call.destination().address) : nullptr;
    const bool to_next = call.destination() == call.next() && !image_.arch.link_register;
    const bool into_frame = stated != nullptr && call.destination().address != region.range.begin &&
                            !image_.arch.is_entry_row(stated->row) &&
                            !ignores_call(call, stated->row);
    const bool only_jumps = call.callee->takes_over && !image_.arch.link_register &&
                            call.destination().address != region.range.begin;
    if (to_next || only_jumps ||
        (into_frame && !call.callee->is_stub && !call.callee->is_inlined)) {
      call.after_call = AfterCall::is_local;
      pending_.push_back(call.destination());
      return;
    }
  }
  if (const CallSite* site = find_containing(known.call_sites, call.end() - 1);
      site != nullptr && !is_empty_landing_pad(*site, region)) {
    call.has_landing_pad = true;
    pending_.push_back({image_.destination_of(site->landing_pad).address, call.mode});
  }
  if (call.is_conditional() || call.callee->is_inlined) return;

  if (image_.arch.callee_may_pop != 0 && !call.callee->pops)
    call.assumed_pops = pops_put_back(call);
  const Address resumes_at = resume_address(call);
  // Assembly may run on from a call into a label that is itself called.
  const bool may_run_on = !region.is_exact() && call.callee->pops && resumes_at == call.end() &&
                          image_.is_function_start(resumes_at);
  if ((resumes_at >= region.range.end && !may_run_on) ||
      guidance_->cut_calls.contains(call.address) || call.callee->takes_over) {
    call.after_call = AfterCall::cut;
  } else if (changes_row(call, resumes_at) || call.callee->never_returns) {
    call.after_call = AfterCall::withheld;
  }
}

Node& Graph::add_node(const Located& located) {
  uint32_t& slot = node_window_[located.address % kWindowSize];
  const bool is_taken =
      slot < nodes_.size() && (nodes_[slot].address - located.address) % kWindowSize == 0;
  if (is_taken) {
    node_overflow_[located.address] = nodes_.size();
  } else {
    slot = nodes_.size();
  }
  return nodes_.emplace_back(located);
}

// Decodes until control cannot fall through. Returns false if there are too many nodes.
bool Graph::decode_from(CodeAddress start, size_t max_nodes) {
  if (find_region(start.address) == nullptr && !add_region(start.address)) return true;
  // An index, since a jump may add regions. A root outside the code has only an empty one.
  const KnownRegion* found = find_region(start.address);
  const size_t region = found == nullptr ? 0 : found - regions_.data();
  const Address end = regions_[region].region.range.end;
  bool is_leader = true;
  for (Cursor cursor(decoder_, image_.program, start); nodes_.size() < max_nodes;) {
    const Address address = cursor.position().address;
    if (const uint32_t known = node_at(address); known != kNoIndex) {
      nodes_[known].is_leader = true;
      return true;
    }
    if (is_known(address)) return true;
    Node& node = add_node(cursor.next());
    // After a call, which may not return, anything can follow.
    if (guidance_->is_hopeless && !has_call_ && !makes_frame_ && node->is_nonsense()) return false;
    const bool has_previous = !is_leader;
    node.is_leader = std::exchange(is_leader, false);
    if (node->flow == Flow::call) {
      has_call_ = true;
      note_call(node, has_previous ? &node - 1 : nullptr, regions_[region]);
      is_leader = node.has_landing_pad || node.after_call != AfterCall::returns;
      if (node.after_call != AfterCall::returns && !node.is_conditional()) return true;
    } else if (node->flow != Flow::next) {
      const bool is_early = guidance_->stops_at_early_jumps && !has_frame_ &&
                            !node.is_conditional() && !home().is_exact();
      if (node->flow == Flow::jump && node->is_direct() && !is_early) reach(node.destination());
      if (node->flow == Flow::trap && node.end() < end && !guidance_->cut_calls.contains(address))
        node.after_call = AfterCall::withheld;
      if (!node.is_conditional()) return true;
      is_leader = true;
    }
    if (!makes_frame_ && node.moves_sp()) {
      has_frame_ = true;
      makes_frame_ = node->stores() || lowering_of_sp(node) > 0;
    }
    if (node.end() >= end) return true;
  }
  return false;
}

bool Graph::build(size_t max_nodes) {
  std::vector<CodeAddress> put_off;
  while (!pending_.empty()) {
    const CodeAddress start = pending_.back();
    pending_.pop_back();
    if (guidance_->is_hopeless && !makes_frame_ && guidance_->is_hopeless(start.address)) {
      put_off.push_back(start);
      continue;
    }
    if (!decode_from(start, max_nodes)) return false;
    if (makes_frame_) std::ranges::move(std::exchange(put_off, {}), std::back_inserter(pending_));
  }
  if (!put_off.empty()) return false;
  make_blocks();
  sort_blocks();
  return edges_.size() <= kMaxEdgesPerNode * max_nodes;
}

}  // namespace unspool
