// How a frame is written where there is room only for a name.
#pragma once

#include "walker/stack.h"

namespace unspool {

// The function's name, or else its module and where it starts there.
std::string label_of(const Frame& frame);
std::string label_of(const InlinedCall& call);

// Whether every frame at this frame's place has the same label.
bool is_labelled_by_place(const Frame& frame);

// For a sample that has no frames at all.
std::string_view label_of_empty(const Stack& stack);

std::string_view file_name(std::string_view path);

}  // namespace unspool
