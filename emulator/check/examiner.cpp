#include "emulator/check/examiner.h"

namespace unspool {
namespace {

using Basis = Root::Basis;
using Effort = Function::Effort;

// Values are named by node, in 22 bits, and each node has two names.
constexpr size_t kMaxNodes = 2'000'000;

constexpr uint64_t kLongestUsualPadding = 64;

// A function may go on into other code, but not so far that many small ones could each drag in a
// huge one.
size_t max_nodes_for(const Region& home) {
  return std::min<uint64_t>(kMaxNodes, 100'000 + 64 * home.range.size());
}

bool is_wrong(const Finding& finding) { return finding.cause == Cause::wrong_value; }
bool is_fault(const Finding& finding) { return verdict_of(finding.cause) != Verdict::note; }

void downgrade(std::vector<Finding>& findings, Cause cause) {
  for (Finding& finding : findings) {
    if (is_wrong(finding)) finding.cause = cause;
  }
}

template <class T>
void sort_unique(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

class Deriver final : public Observer {
 public:
  Deriver(const Arch& arch, bool trusts_sp, FunctionRef<bool(Address)> is_wanted,
          std::vector<DerivedRange>& derived)
      : arch_(arch), trusts_sp_(trusts_sp), is_wanted_(is_wanted), derived_(derived) {}

  void before(const Node& node, State& state) override {
    const bool is_call = node->flow == Flow::call && node.after_call != Node::AfterCall::is_local &&
                         !node.callee->is_inlined;
    if (!is_call && node->flow != Flow::undecodable) add(node, state);
  }

  // What survives the call is right before it too.
  void during_call(const Node& node, State& state) override { add(node, state); }

 private:
  void add(const Node& node, const State& state) {
    if (!is_wanted_(node.address)) return;
    DerivedRow row = derive_row(arch_, state, trusts_sp_);
    if (!derived_.empty() && derived_.back().range.end == node.address &&
        derived_.back().row == row) {
      derived_.back().range.end = node.end();
    } else {
      derived_.push_back({{node.address, node.end()}, std::move(row), node.thumb});
    }
  }

  const Arch& arch_;
  bool trusts_sp_;
  FunctionRef<bool(Address)> is_wanted_;
  std::vector<DerivedRange>& derived_;
};

}  // namespace

Examiner::Examiner(const Image& image, const Brief& brief)
    : image_(image),
      brief_(brief),
      entry_state_(State::at_entry(image.arch)),
      decoder_(image.arch),
      rows_(image.extents),
      function_(image, decoder_, rows_) {
  for (const Claim& claim : brief.claims) {
    claimed_rows_.push_back(
        claim.extents == &image.extents ? nullptr : std::make_unique<StatedRows>(*claim.extents));
  }
}

Judge Examiner::make_judge(Address root, size_t claim, bool is_pc_thunk,
                           std::vector<Finding>* findings) {
  const RegisterSet callee_saved =
      image_.follows_c_abi(root) ? image_.arch.callee_saved : RegisterSet();
  const Judge::Terms terms{static_cast<uint8_t>(claim),
                           brief_.claims[claim].registers & callee_saved, brief_.calls_only,
                           is_pc_thunk};
  return {image_, function_, claimed_rows_[claim] ? *claimed_rows_[claim] : rows_, terms, findings};
}

std::vector<Finding> Examiner::judge(Address root, bool was_screened) {
  const Graph& graph = function_.graph();
  if (!function_.is_complete()) return {{graph.home().range, Cause::too_complex}};
  std::vector<Finding> findings = function_.endings().obstacles;
  const bool is_pc_thunk =
      graph.block_count() == 1 && function_.endings().breaks_abi && callees().at({root}).is_inlined;
  for (size_t claim = 0; claim < brief_.claims.size(); ++claim) {
    Judge judge = make_judge(root, claim, is_pc_thunk, &findings);
    function_.solver().replay(judge, was_screened && claim == 0);
  }
  // Until it switches, such a function loads another context's registers on purpose.
  if (function_.endings().switches_stacks) downgrade(findings, Cause::stack_switch);
  return findings;
}

// The first look is quick, and settles nearly every function. The others get a closer one.
void Examiner::examine_from(const State& initial, Examination& result) {
  const CodeAddress start = result.root.start;
  const size_t max_nodes =
      std::min(result.root.max_nodes, max_nodes_for(image_.region_at(start.address)));
  std::vector<Finding>& findings = result.findings;
  const Endings& endings = function_.endings();
  bool is_certain = true;
  const auto look = [&](Effort effort) {
    const bool screens = effort == Effort::quick && !brief_.claims.empty();
    std::optional<Judge> screen;
    if (screens) screen.emplace(make_judge(start.address, 0, false, nullptr));
    function_.analyse(start, initial,
                      {effort, max_nodes, result.root.basis == Basis::speculation,
                       result.root.insists, screens ? &*screen : nullptr});
    result.work += function_.graph().nodes().size();
    is_certain =
        effort == Effort::quick || function_.rebalance_pops() != Function::Balance::ambiguous;
    findings = judge(start.address, screens);
    if (!is_certain) downgrade(findings, Cause::callee_pops);
    // Without an FDE, returns that do not add up may mean that this is not where a function starts.
    if (function_.is_complete() && !function_.graph().home().is_exact() && !adds_up())
      downgrade(findings, Cause::unknown_entry_state);
  };
  look(Effort::quick);
  const bool is_hopeless =
      result.root.basis == Basis::speculation && (!function_.is_complete() || endings.leaves_code);
  if (is_hopeless) return void(result.is_plausible = false);
  if (std::ranges::any_of(findings, is_fault) || !endings.unbalanced.empty() ||
      function_.may_have_missed_code()) {
    look(Effort::careful);
    if (function_.may_have_missed_code()) {
      const size_t disagreements = function_.solver().disagreements().size();
      look(Effort::bold);
      if (!adds_up() || function_.solver().disagreements().size() > disagreements)
        look(Effort::careful);
    }
  }
  summarise(result);
  if (result.root.basis == Basis::speculation) {
    result.is_plausible = is_plausible();
    if (!result.is_plausible) return;
  }

  // A path through a guess never makes a row wrong, but if every return adds up, it can repair one.
  const bool derives = brief_.derive != Brief::Derive::nothing;
  const bool is_sound = is_certain && adds_up();
  if (std::ranges::none_of(findings, is_wrong) || !function_.has_guesses())
    return derives ? derive(result, is_sound) : void();
  if (derives && is_sound) derive(result, true);
  std::vector<Finding> with_guesses = std::move(findings);
  downgrade(with_guesses, Cause::guessed_path);
  function_.drop_guesses();
  findings = judge(start.address, false);
  if (!is_certain) downgrade(findings, Cause::callee_pops);
  if (derives && !is_sound) derive(result, false);
  if (std::ranges::none_of(findings, is_wrong)) findings = std::move(with_guesses);
}

bool Examiner::adds_up() const {
  const Endings& endings = function_.endings();
  return function_.is_complete() && endings.unbalanced.empty() && !endings.leaves_code &&
         std::ranges::count(endings.obstacles, Cause::undecodable, &Finding::cause) == 0;
}

void Examiner::summarise(Examination& result) {
  const Graph& graph = function_.graph();
  const Endings& endings = function_.endings();
  const std::vector<Range> reached = function_.reached();
  result.reached.assign(reached.begin(), reached.end());
  result.is_bounded = graph.home().is_exact();
  result.data = function_.machine().data_in_code;
  if (!result.reached.empty()) {
    const Address end = result.reached.back().end;
    result.padding = {end, image_.past_padding(end, end + kLongestUsualPadding)};
  }
  result.tail_calls = endings.tail_calls;
  result.doubted_targets = function_.doubted_targets();
  result.code_pointers = function_.machine().code_pointers;
  result.returns = endings.balanced > 0;
  result.calls.clear();
  for (const Node& node : graph.nodes()) {
    if (node->flow != Flow::call || node.after_call == Node::AfterCall::is_local) continue;
    if (!function_.is_complete() || !function_.solver().reached(node.block)) continue;
    // A shared prologue does not start from the usual state.
    if (node.callee->is_inlined && image_.arch.link_register) continue;
    const std::optional<CodeAddress> callee =
        node->is_direct() ? node.destination() : node.callee->code;
    // A large binary has millions of calls, to far fewer callees. What has to be tried first may
    // yet be thrown away, so its calls do not count as reported.
    const bool is_final = result.root.basis == Basis::entry;
    if (callee && (!is_final || reported_calls_.insert(callee->address).second))
      result.calls.push_back(*callee);
  }
  sort_unique(result.data);
  sort_unique(result.code_pointers);
}

// Data, or the middle of a function, seldom returns with everything in its place.
bool Examiner::is_plausible() {
  const Endings& endings = function_.endings();
  const Graph& graph = function_.graph();
  if (!adds_up() || endings.breaks_abi) return false;
  bool saves_link = false;
  bool has_moved_sp = false;
  for (const Node& node : graph.nodes()) {
    if (!function_.solver().reached(node.block)) continue;
    const bool calls_nowhere = node->flow == Flow::call && node->is_direct() &&
                               !image_.is_code(node.destination().address);
    // A cold part makes calls from its parent's frame, where a function would align the stack
    // first.
    const bool calls_unaligned = node->flow == Flow::call && node.block == 0 &&
                                 !node.callee->pops && !image_.arch.link_register &&
                                 node.after_call != Node::AfterCall::is_local && !has_moved_sp;
    has_moved_sp |= std::ranges::count(node->effects, kSp, &Effect::to) > 0;
    if (node->is_exotic || calls_nowhere || calls_unaligned) return false;
    for (Address inside = node.address + 1; inside < node.end(); ++inside) {
      if (graph.node_at(inside) != kNoIndex && !node->effects.empty()) return false;
    }
    const auto slots = function_.solver().state_after(node.block).slots();
    saves_link |= image_.arch.link_register && std::ranges::any_of(slots, [](const Slot& slot) {
                    return slot.contents.is_return_address();
                  });
  }
  // A leftover veneer jumps into the middle of a frame, as no function does.
  for (const CodeAddress callee : endings.tail_calls) {
    const Region region = image_.region_at(callee.address);
    const RangedRow* stated = region.is_exact() && region.range.begin != callee.address
                                  ? rows_.at(callee.address)
                                  : nullptr;
    if (stated != nullptr && !is_entry_row(image_.arch, stated->row)) return false;
  }
  return endings.balanced > 0 || saves_link;
}

void Examiner::derive(Examination& result, bool is_sound) {
  if (!function_.is_complete()) return;
  std::vector<Range> wrong;
  for (const Finding& finding : result.findings) {
    if (is_wrong(finding)) wrong.push_back(finding.range);
  }
  join_ranges(image_, wrong);
  // Where nothing was stated, only a function whose every return adds up is believed.
  const auto is_wanted = [&](Address address) {
    const RangedRow* stated = rows_.at(address);
    const auto next = std::ranges::upper_bound(wrong, address, {}, &Range::end);
    return (is_sound && (stated == nullptr || stated->row.calls_only)) ||
           (next != wrong.end() && next->contains(address)) ||
           brief_.derive == Brief::Derive::everything;
  };
  const bool is_all_stated = wrong.empty() && std::ranges::all_of(result.reached, [&](Range range) {
                               const RangedRow* stated = rows_.at(range.begin);
                               return stated != nullptr && !stated->row.calls_only &&
                                      image_.region_at(range.begin).range.end >= range.end;
                             });
  if (is_all_stated && brief_.derive != Brief::Derive::everything) return;
  Deriver deriver(image_.arch, !function_.doubts_sp(), is_wanted, result.derived);
  function_.solver().replay(deriver);
}

Examination Examiner::examine(Root root) {
  decoder_.trim();
  rows_.trim(root.start.address);
  for (const auto& rows : claimed_rows_) {
    if (rows) rows->trim(root.start.address);
  }
  if (const Region region = image_.region_at(root.start.address);
      region.is_exact() && region.range.begin == root.start.address) {
    decoder_.prefetch(code_at(image_.elf, root.start.address), region.range.size(),
                      root.start.thumb);
  }
  Examination result{.root = root};
  if (root.basis != Basis::first_row) {
    examine_from(entry_state_, result);
    return result;
  }
  const RangedRow* first = rows_.at(root.start.address);
  const std::optional<State> claimed =
      first == nullptr ? std::nullopt : State::claimed_by(image_.arch, first->row);
  if (!claimed) {
    // Without a CFA to start from, the code can still show that it is an ordinary function.
    result.root.basis = Basis::speculation;
    examine_from(entry_state_, result);
    return result.is_plausible ? result : Examination{.root = root};
  }
  examine_from(*claimed, result);
  if (function_.endings().unbalanced.empty() || first->row.moved().contains(kSp)) return result;

  // The returns contradict the first row. If they suit an ordinary entry, that row is what is
  // wrong.
  const Node unbalanced = function_.graph().last_of(function_.endings().unbalanced.front());
  Examination as_function{.root = {root.start, Basis::speculation}};
  examine_from(entry_state_, as_function);
  if (as_function.is_plausible && as_function.returns) return as_function;
  downgrade(result.findings, Cause::unknown_entry_state);
  result.derived.clear();
  result.findings.push_back(
      {{unbalanced.address, unbalanced.end()}, Cause::unknown_entry_state, unbalanced.thumb});
  return result;
}

}  // namespace unspool
