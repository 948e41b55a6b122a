#pragma once

#include "emulator/flow/endings.h"

namespace unspool {

// Adds to the guidance the guessed edges that lead only to nonsense. If there are new ones, it
// returns true, and the graph has to be built again.
bool refute_guesses(Workspace& work, const Endings& endings);

// For each block, whether its stack pointer is beyond doubt: it is reached without a guess, or
// goes on to a balanced ending.
std::vector<bool> blocks_beyond_doubt(const Graph& graph, const Endings& endings);

}  // namespace unspool
