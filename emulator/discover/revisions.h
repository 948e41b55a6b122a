// What is known of one function can change the analysis of another. Each of these passes looks for
// one kind of such evidence, and redoes or drops the analyses that it concerns.
#pragma once

#include "emulator/discover/function_set.h"

namespace unspool {

// A jump with a frame to an entry whose rows deny it, and after which nothing returns. It is
// real, and those rows wrong, unless the entry is some other function's.
void insist_on_doubted_jumps(const Image& image, FunctionSet& set);

// Code that returns through a register which some call links with is entered that way.
void enter_through_other_links(FunctionSet& set);

// A jump that could not be followed, or the continuation of one that seems to be a tail call, may
// be relative to an address that a caller passes.
void pass_addresses_to_callees(FunctionSet& set);

// A row may leave out a caller that does nothing after the call but return, as that of
// __morestack does.
void forbid_skipped_callers(FunctionSet& set);

// Works out how each function is entered and what it has to keep, and returns the summaries.
Image::Summaries settle(const Image& image, FunctionSet& set);

// Analyses again the callers of the functions that do not keep the ABI.
void apply_summaries(Image& image, FunctionSet& set);

// Drops the analyses that took code for an ordinary function, when it is only ever entered with a
// frame or through another link register.
void drop_mistaken_entries(const Image& image, FunctionSet& set);

}  // namespace unspool
