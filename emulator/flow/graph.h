// The control-flow graph of one function, found by following its code.
//
// What depends on values, such as where an indirect jump goes, is not known here. The analysis
// supplies it a round at a time, and the graph grows.
#pragma once

#include <llvm/ADT/DenseSet.h>

#include "emulator/flow/callees.h"
#include "emulator/flow/stated_rows.h"

namespace unspool {

constexpr uint32_t kNoIndex = ~0U;

struct Node : Located {
  enum class AfterCall : uint8_t {
    returns,
    withheld,  // probably does not return, so what follows is left to other edges
    released,  // was withheld, but nothing else reached what follows
    guessed,   // the same, against some evidence
    cut,       // does not return
    is_local,  // stays in this function: it is a jump that also leaves its return address
  };

  const Callee* callee = nullptr;  // of a call
  uint32_t block = 0;
  AfterCall after_call = AfterCall::returns;  // also of a trap, which a debugger can step over
  uint8_t assumed_pops = 0;                   // of a call whose callee cannot be seen
  bool is_leader = false;
  bool has_landing_pad = false;

  int32_t pops() const { return callee->pops.value_or(assumed_pops); }

  // A call that leaves the function, and of those, one whose callee is not run in our own state.
  bool calls_out() const {
    return instruction->flow == Flow::call && after_call != AfterCall::is_local;
  }
  bool is_ordinary_call() const { return calls_out() && !callee->is_inlined; }

  // A return, or a jump through a register.
  bool is_indirect_exit() const {
    return (instruction->flow == Flow::jump || instruction->flow == Flow::ret) &&
           !instruction->is_direct();
  }
  bool moves_sp() const { return std::ranges::count(instruction->effects, kSp, &Effect::to) > 0; }
};

struct Edge {
  enum class Kind : uint8_t { next, taken, landing_pad, table, after_call };

  uint32_t from;
  uint32_t to;
  Kind kind;
  bool is_guess = false;
  bool is_to_label = false;  // a guess that no table suggested
  bool is_ignored = false;   // set by the solver

  bool surely_throws = false;

  // A weak edge may be impossible, and yields to one that disagrees with it.
  bool is_weak() const { return kind >= Kind::landing_pad && !surely_throws; }
};

// Control leaves the regions that have been explored.
struct Exit {
  uint32_t block;
  CodeAddress target;
  Edge::Kind kind;
};

struct Block {
  uint32_t first;  // nodes
  uint32_t end;
  uint32_t first_out = 0;  // edges; those of the next block end the list
  uint32_t first_in = 0;
  uint32_t parent = kNoIndex;  // the block from which it was first reached
  uint32_t rank = kNoIndex;    // its place in order(), if it is reachable
};

struct JumpTarget {
  CodeAddress target;
  bool is_guess;
  bool is_label = false;
};

// Without PC-relative addressing, assembly may hand its helpers the base of its addresses.
struct PassedAddress {
  Register reg;
  Address address;
};

class Graph {
 public:
  Graph(const Image& image, Decoder& decoder, Callees& callees, StatedRows& rows);

  // What earlier attempts at this function have learnt, and how hard to look.
  struct Guidance {
    llvm::DenseSet<Address> cut_calls;                          // these do not return
    llvm::DenseSet<Address> barred_targets;                     // jumps to these cannot happen
    llvm::DenseSet<std::pair<Address, Address>> refuted_jumps;  // from, to
    llvm::DenseSet<Address> data_starts;                        // no path runs on into these
    std::span<const PassedAddress> passed;                      // by some caller
    bool is_quick = false;
    // Where a function has no bounds, a jump before it has a frame is left as an exit. Otherwise
    // each function of a program that only ever jumps would drag in all the others.
    bool stops_at_early_jumps = false;
    bool may_move_sp = false;  // for its caller, as a shared prologue does
    std::span<const Range>
        known;  // code that others have reached; a way into it is left as an exit
    // For a speculation. One that makes no frame is given up if it leads there, or to nonsense.
    FunctionRef<bool(Address)> is_hopeless;
  };

  void reset(CodeAddress root, const Guidance* guidance);

  // Each of these three returns whether there is anything new to build.
  bool follow(CodeAddress target);
  bool set_targets(uint32_t block, std::vector<JumpTarget> targets);
  bool release_withheld_calls(FunctionRef<Node::AfterCall(const Node&, Address resumes_at)> decide);

  // Decodes what is new, and lays out blocks and edges. Returns false if there is too much.
  bool build(size_t max_nodes);

  std::vector<Node>& nodes() { return nodes_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  uint32_t node_at(Address address) const;

  size_t block_count() const { return blocks_.size() - 1; }
  const Block& block(uint32_t index) const { return blocks_[index]; }
  std::span<const Node> nodes_of(uint32_t block) const {
    return {nodes_.data() + blocks_[block].first, nodes_.data() + blocks_[block].end};
  }
  const Node& last_of(uint32_t block) const { return nodes_[blocks_[block].end - 1]; }
  const std::vector<uint32_t>& order() const { return order_; }  // reverse postorder

  Edge& edge(uint32_t index) { return edges_[index]; }
  std::span<const Edge> edges() const { return edges_; }
  std::span<const Edge> edges_out(uint32_t block) const {
    return {edges_.data() + blocks_[block].first_out, edges_.data() + blocks_[block + 1].first_out};
  }
  std::span<const uint32_t> edges_in(uint32_t block) const {
    return {edges_in_.data() + blocks_[block].first_in,
            edges_in_.data() + blocks_[block + 1].first_in};
  }

  const std::vector<Exit>& exits() const { return exits_; }
  size_t region_count() const { return regions_.size(); }
  const Region& home() const { return regions_.front().region; }
  const Region* region_of(Address address) const;
  const Region& region_of_block(uint32_t block) const { return *region_of(last_of(block).address); }

  // Whether the row there holds between calls, and is not that of a function's entry.
  bool is_stated_inside_frame(Address address) const;

  bool is_refuted(const Node& jump, CodeAddress target) const {
    return guidance_->refuted_jumps.contains({jump.address, target.address});
  }

  // The call that a block ends with, but for nops, or null.
  const Node* final_call(uint32_t block) const;

  // The bytes by which the instruction after a call lowers SP, if a callee could have popped them.
  uint8_t room_made_after(const Node& call) const;

  // The same, if the rows say nothing of it: LLVM puts back at once what a callee has popped, and
  // states no row in between.
  uint8_t pops_put_back(const Node& call);

  // What the rows take off the frame a few instructions after a call, though none of those moves
  // SP.
  uint8_t pops_stated_late(const Node& call);

 private:
  struct KnownRegion {
    Region region;
    std::vector<CallSite> call_sites;
  };

  const KnownRegion* find_region(Address address) const;
  bool add_region(Address address);
  bool is_known(Address address) const {
    return (!guidance_->known.empty() && holds(guidance_->known, address)) ||
           guidance_->data_starts.contains(address);
  }
  void reach(CodeAddress target);
  bool decode_from(CodeAddress start, size_t max_nodes);
  Node& add_node(const Located& located);
  void note_call(Node& call, const Located* previous, const KnownRegion& known);
  bool is_empty_landing_pad(const CallSite& site, const Region& region);
  bool ignores_call(const Node& call, const Row& first);
  uint8_t pops_stated(const Node& call, Address resumes_at);
  bool changes_row(Node& call, Address resumes_at);
  Address resume_address(const Node& call) const;
  void make_blocks();
  void add_edges(uint32_t block);
  void add_edge(uint32_t block, CodeAddress target, Edge::Kind kind, bool is_guess = false);
  void add_landing_pad(uint32_t block);
  bool pads_a_call(uint32_t block) const;
  std::vector<bool> find_ordering_edges();
  void sort_blocks();

  const Image& image_;
  Decoder& decoder_;
  Callees& callees_;
  StatedRows& rows_;
  const Guidance* guidance_ = nullptr;
  bool has_frame_ = false;    // some instruction so far moves SP
  bool makes_frame_ = false;  // and lowers it
  bool has_call_ = false;

  bool glances_at_callees_ = false;

  std::vector<KnownRegion> regions_;
  std::vector<CodeAddress> pending_;
  std::vector<Node> nodes_;
  // Node indices by the low bits of their address. It is never cleared: an index counts only if
  // that node has the address.
  std::vector<uint32_t> node_window_;
  llvm::DenseMap<Address, uint32_t> node_overflow_;
  struct KnownTargets {
    std::vector<JumpTarget> list;
    unsigned changes = 0;
  };
  llvm::DenseMap<uint32_t, KnownTargets> targets_;  // by node

  std::vector<Block> blocks_;  // with one more at the end
  std::vector<Edge> edges_;
  std::vector<uint32_t> edges_in_;
  std::vector<Exit> exits_;
  std::vector<uint32_t> order_;
};

// For each block, whether a path of edges that are in force, and that `may_take`, leads to it from
// the entry; and whether one leads from it to one of `goals`.
std::vector<bool> blocks_reached_by(const Graph& graph, FunctionRef<bool(const Edge&)> may_take);
std::vector<bool> blocks_leading_to(const Graph& graph, std::vector<uint32_t> goals,
                                    FunctionRef<bool(const Edge&)> may_take = nullptr);

}  // namespace unspool
