// JSON, one object a line.
#pragma once

#include <llvm/Support/JSON.h>

#include "base/address.h"
#include "base/parallel.h"

namespace unspool {

using Json = llvm::json::OStream;

// One object, and a newline.
std::string json_line(FunctionRef<void(Json&)> write_fields);

// The fields "file" and, for a member of a package, "member".
void write_input(Json& json, const std::string& path, const std::string& member);

// Any bytes, as a JSON string.
llvm::json::Value json_text(std::string_view text);

}  // namespace unspool
