// A convention is not a fault.
//
// A private helper, an outlined piece or an OCaml function hands back registers that the ABI calls
// callee-saved. No row can be right for those, and none needs to be: its callers expect it. So the
// duty to keep a register is passed down the call graph. A function that nothing is seen to call
// has to keep them all. It passes that duty on to each callee, less the registers that it has saved
// itself. A function that destroys some itself is no C, and passes on nothing.
//
// Each propagation here only adds registers to finite sets, so it ends. What it may get wrong: a
// caller that has saved a register may still rely on its own value in it. Therefore a function with
// a global name, which a compiler would call as any other, is let off only by callers that save
// all.
#include "emulator/discover/conventions.h"

#include "emulator/discover/neighbours.h"

namespace unspool {
namespace {

std::vector<uint32_t> indices_below(uint32_t count) {
  const auto indices = std::views::iota(0U, count);
  return {indices.begin(), indices.end()};
}

class CallGraph {
 public:
  struct Edge {
    uint32_t to;
    bool is_tail_call;
  };

  explicit CallGraph(const Functions& functions) : first_edge_(functions.size() + 1) {
    size_t calls = 0;
    by_start_.reserve(functions.size());
    for (uint32_t index = 0; index < functions.size(); ++index) {
      by_start_.try_emplace(functions[index].root.start.address, index);
      calls += functions[index].callees.size() + functions[index].tail_calls.size();
    }
    edges_.reserve(calls);
    for (uint32_t from = 0; from < functions.size(); ++from) {
      for (const Address callee : functions[from].callees) add(from, callee, false);
      for (const CodeAddress callee : functions[from].tail_calls) add(from, callee.address, true);
      first_edge_[from + 1] = edges_.size();
    }
  }

  std::optional<uint32_t> find(Address start) const {
    const auto found = by_start_.find(start);
    return found == by_start_.end() ? std::nullopt : std::optional(found->second);
  }

  void for_each_edge(FunctionRef<void(uint32_t from, Edge)> visit) const {
    for (uint32_t from = 0; from + 1 < first_edge_.size(); ++from) {
      for (const Edge edge : edges_from(from)) visit(from, edge);
    }
  }

  // Calls `flow` on the edges of each function, and again once it has said that their source
  // changed.
  void propagate_down(FunctionRef<bool(uint32_t from, Edge)> flow) const {
    std::vector<uint32_t> pending = indices_below(first_edge_.size() - 1);
    while (!pending.empty()) {
      const uint32_t from = pending.back();
      pending.pop_back();
      for (const Edge edge : edges_from(from)) {
        if (flow(from, edge)) pending.push_back(edge.to);
      }
    }
  }

  // The same towards callers. Such chains are short, so a few sweeps do.
  void propagate_up(FunctionRef<bool(uint32_t from, Edge)> flow) const {
    constexpr unsigned kMostSweeps = 16;
    bool changed = true;
    for (unsigned sweep = 0; changed && sweep < kMostSweeps; ++sweep) {
      changed = false;
      for_each_edge([&](uint32_t from, Edge edge) { changed |= flow(from, edge); });
    }
  }

 private:
  void add(uint32_t from, Address callee, bool is_tail_call) {
    if (const std::optional<uint32_t> to = find(callee); to && *to != from)
      edges_.push_back({*to, is_tail_call});
  }
  std::span<const Edge> edges_from(uint32_t from) const {
    return std::span(edges_).subspan(first_edge_[from], first_edge_[from + 1] - first_edge_[from]);
  }

  llvm::DenseMap<Address, uint32_t> by_start_;
  std::vector<Edge> edges_;
  std::vector<size_t> first_edge_;
};

using CallEdge = CallGraph::Edge;

// Returns whether that was news.
bool add_to(RegisterSet& set, RegisterSet more) {
  const bool is_news = !(more - set).empty();
  set |= more;
  return is_news;
}

// A language that keeps no registers calls much of its code through pointers, so many a function
// has no caller to speak for it. Its neighbours do, if most of them destroy registers, and some are
// called by others that do.
std::vector<bool> find_other_languages(const Functions& functions, const CallGraph& graph) {
  constexpr size_t kLeastShown = 6;
  std::vector<bool> is_shown(functions.size());
  graph.for_each_edge([&](uint32_t from, CallEdge edge) {
    if (functions[from].destroys_registers && functions[edge.to].destroys_registers)
      is_shown[edge.to] = true;
  });
  if (std::ranges::count(is_shown, true) < std::ptrdiff_t{kLeastShown})
    return std::vector<bool>(functions.size());
  return put_to_neighbours(
      functions,
      [&](uint32_t index) {
        return Votes{.in_favour = functions[index].destroys_registers ? 1U : 0U,
                     .against = functions[index].restores_registers ? 1U : 0U,
                     .decisive = is_shown[index] ? 1U : 0U};
      },
      [](const Votes& votes) {
        return votes.decisive >= kLeastShown && votes.in_favour > votes.against;
      });
}

void find_duties(const Image& image, Functions& functions, const CallGraph& graph) {
  const RegisterSet all = image.arch.callee_saved;
  const RegisterSet usual = (all & image.arch.general()) - image.arch.frame_pointers();
  const std::vector<bool> is_other_language = find_other_languages(functions, graph);
  std::vector<RegisterSet> duties(functions.size(), all);
  graph.for_each_edge([&](uint32_t /*from*/, CallEdge edge) { duties[edge.to] = {}; });
  graph.propagate_down([&](uint32_t from, CallEdge edge) {
    const Function& caller = functions[from];
    if (caller.destroys_registers || is_other_language[from]) return false;
    const bool is_plain_caller = functions[edge.to].is_named && !(usual - caller.saves).empty();
    const bool covers = !edge.is_tail_call && !is_plain_caller;
    return add_to(duties[edge.to], covers ? duties[from] - caller.saves : duties[from]);
  });
  for (uint32_t index = 0; index < functions.size(); ++index) {
    Function& function = functions[index];
    // A block is part of the function whose entry it lies in.
    uint32_t owner = index;
    if (function.root.basis == Root::Basis::block)
      owner = graph.find(image.region_at(function.root.start.address).range.begin).value_or(index);
    function.keeps_no_registers = is_other_language[index];
    function.need_not_keep = is_other_language[index] ? all : all - duties[owner];
  }
}

Image::Summaries find_summaries(const Functions& functions, const CallGraph& graph) {
  std::vector<CalleeSummary> summaries;
  summaries.reserve(functions.size());
  for (const Function& function : functions) {
    summaries.push_back(function.summary);
    // A register that it should have kept is its own fault, and not its callers' too.
    summaries.back().changes = function.summary.changes & function.need_not_keep;
  }
  graph.propagate_up([&](uint32_t from, CallEdge edge) {
    CalleeSummary& summary = summaries[from];
    const CalleeSummary& inner = summaries[edge.to];
    if (inner.keeps_abi()) return false;
    const CalleeSummary before = summary;
    const RegisterSet passed =
        edge.is_tail_call ? inner.changes : inner.changes - functions[from].saves;
    summary.changes |= passed & functions[from].need_not_keep;
    summary.rests_on_guess |= inner.rests_on_guess && !summary.keeps_abi();
    if (edge.is_tail_call) summary.take_frame_use_of(inner);
    return summary != before;
  });
  Image::Summaries by_start;
  for (uint32_t index = 0; index < functions.size(); ++index) {
    const Root& root = functions[index].root;
    if (!summaries[index].keeps_abi() && root.basis != Root::Basis::block)
      by_start.try_emplace(root.start.address, summaries[index]);
  }
  return by_start;
}

// Code that only ever jumps on may be a function that ends in a tail call, or threaded code, which
// has no return address. The second keeps its state in callee-saved registers.
bool has_state_in_registers(const Function& function) {
  return function.destroys_registers || function.reads_callee_saved;
}

// Threaded code may also save the link register around a call of C, or jump to an import, and the
// data among it may seem to call it. So where hardly any code returns, no such sign counts.
std::vector<bool> find_threaded_language(const Functions& functions) {
  constexpr size_t kLeastBlocks = 32;
  constexpr size_t kBlocksForEachReturn = 8;
  const auto is_block = [](const Function& each) {
    return !each.is_bounded && !each.uses_return_address && has_state_in_registers(each);
  };
  if (std::ranges::count_if(functions, is_block) < std::ptrdiff_t{kLeastBlocks})
    return std::vector<bool>(functions.size());
  const auto votes_of = [&](uint32_t index) {
    const Function& each = functions[index];
    return Votes{.in_favour = is_block(each) ? 1U : 0U,
                 .against = each.uses_return_address || each.is_bounded ? 1U : 0U};
  };
  std::vector<bool> is_threaded = put_to_neighbours(functions, votes_of, [](const Votes& votes) {
    return votes.in_favour >= kLeastBlocks &&
           votes.in_favour >= kBlocksForEachReturn * votes.against;
  });
  for (uint32_t index = 0; index < functions.size(); ++index) {
    if (votes_of(index).against > 0) is_threaded[index] = false;
  }
  return is_threaded;
}

void trust_pointers_to_functions(Functions& functions, const CallGraph& graph) {
  std::vector<bool> is_threaded;
  for (const Function& function : functions)
    is_threaded.push_back(has_state_in_registers(function));
  graph.propagate_up([&](uint32_t from, CallEdge edge) {
    if (!edge.is_tail_call || !is_threaded[edge.to] || is_threaded[from]) return false;
    is_threaded[from] = true;
    return true;
  });
  for (uint32_t index = 0; index < functions.size(); ++index) {
    Function& function = functions[index];
    const bool is_callback = function.is_pointed_to && !function.is_contradicted;
    function.is_entry_known |= (is_callback || function.is_named) && !is_threaded[index];
  }
}

// A tail call neither makes nor removes a frame, so its two ends are entered alike.
void find_entries(Functions& functions, const CallGraph& graph) {
  trust_pointers_to_functions(functions, graph);
  const std::vector<bool> is_threaded = find_threaded_language(functions);
  for (uint32_t index = 0; index < functions.size(); ++index) {
    if (is_threaded[index]) functions[index].is_entry_known = false;
  }
  graph.propagate_up([&](uint32_t from, CallEdge edge) {
    if (!edge.is_tail_call || !functions[edge.to].is_entry_known || is_threaded[from]) return false;
    return !std::exchange(functions[from].is_entry_known, true);
  });
  graph.propagate_down([&](uint32_t from, CallEdge edge) {
    const Function& caller = functions[from];
    Function& callee = functions[edge.to];
    if (!edge.is_tail_call || !caller.is_entry_known || is_threaded[edge.to]) return false;
    const bool inherits_more = add_to(callee.inherits, caller.inherits | caller.passes_changed);
    return !std::exchange(callee.is_entry_known, true) || inherits_more;
  });
}

}  // namespace

llvm::DenseSet<Address> find_other_links(Functions& functions,
                                         const llvm::DenseSet<Address>& called) {
  RegisterSet links;
  for (const Function& function : functions) links |= function.calls_through;
  llvm::DenseSet<Address> changed;
  if (links.empty()) return changed;
  CallGraph(functions).propagate_up([&](uint32_t from, CallEdge edge) {
    return edge.is_tail_call && !functions[from].is_bounded &&
           add_to(functions[from].leaves_through, functions[edge.to].leaves_through);
  });
  for (Function& function : functions) {
    Root& root = function.root;
    if (root.link != kNoRegister || called.contains(root.start.address)) continue;
    for (const Register link : function.leaves_through& links) {
      root.link = link;
      root.basis = Root::Basis::entry;
      changed.insert(root.start.address);
    }
  }
  return changed;
}

Image::Summaries settle_conventions(const Image& image, Functions& functions) {
  const auto is_ordinary = [](const Function& function) {
    return function.summary.keeps_abi() && function.unkept.empty() &&
           (function.is_entry_known || (function.derived.empty() && !function.is_contradicted));
  };
  if (std::ranges::all_of(functions, is_ordinary)) return Image::Summaries();
  const CallGraph graph(functions);
  find_entries(functions, graph);
  find_duties(image, functions, graph);
  return find_summaries(functions, graph);
}

}  // namespace unspool
