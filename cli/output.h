// Results go to stdout; errors, warnings and progress go to stderr.
#pragma once

#include <llvm/Support/JSON.h>

#include <string>
#include <string_view>

#include "base/address.h"
#include "base/parallel.h"

namespace unspool::cli {

using Json = llvm::json::OStream;

// Throws if stdout cannot take it.
void print(std::string_view text);
void flush_output();

void print_error(std::string_view message);
void print_warning(std::string_view message);

// Shows `status` on a terminal, in place of the last one. An empty one clears the line.
void show_progress(std::string_view status);

// One object, and a newline.
std::string json_line(FunctionRef<void(Json&)> write_fields);

// Any bytes, as a JSON string.
llvm::json::Value json_text(std::string_view text);

std::string hex(Address address);

// "1,234 rows", or "1 row".
std::string counted(uint64_t count, std::string_view noun);

}  // namespace unspool::cli
