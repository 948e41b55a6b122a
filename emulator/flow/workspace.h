// What the steps towards one function's fixed point share.
#pragma once

#include "emulator/domain/derived_ranges.h"
#include "emulator/flow/solver.h"

namespace unspool {

// Keeps its memory from one function to the next. Not for sharing between threads.
struct Workspace {
  Workspace(const Image& of, Decoder& decoder, StatedRows& stated)
      : image(of),
        rows(stated),
        callees(of, decoder),
        transfer(of),
        graph(of, decoder, callees, stated),
        solver(of, graph, transfer, callees, stated) {}

  // The code that has a state: sorted, and joined across padding.
  std::vector<Range> reached() const;

  // Whether some of the function's own region is neither reached, data nor padding.
  bool has_holes() const;

  // As an address, if it is relative to one that a caller is known to pass.
  Value with_passed_base(Value value) const;

  const State& state_at(const Exit& exit) { return solver.state_along(exit.block, exit.kind); }

  const Image& image;
  StatedRows& rows;
  Callees callees;
  TransferFunctions transfer;
  Graph graph;
  Solver solver;
  Graph::Guidance guidance;
  std::shared_ptr<RowPool> derived_rows = std::make_shared<RowPool>();
};

}  // namespace unspool
