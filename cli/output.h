// Results go to stdout; errors, warnings and summaries go to stderr.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "base/text.h"

namespace unspool::cli {

// Throws if stdout cannot take it. After `-o -` it goes to stderr, so as not to spoil that output.
void print(std::string_view text);
void flush_output();

void print_aside(std::string_view text);  // to stderr, as it is
void print_error(std::string_view message);
void print_warning(std::string_view message);

// Whether stdout is a terminal whose user has not set NO_COLOR.
bool wants_colour();

}  // namespace unspool::cli
