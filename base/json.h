// JSON, one object a line.
#pragma once

#include <llvm/Support/JSON.h>

#include "base/address.h"
#include "base/parallel.h"

namespace unspool {

using Json = llvm::json::OStream;

// One object, and a newline.
std::string json_line(FunctionRef<void(Json&)> write_fields);

// Any bytes, as a JSON string.
llvm::json::Value json_text(std::string_view text);

}  // namespace unspool
