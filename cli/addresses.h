// Lists of addresses, from the command line or from standard input.
#pragma once

#include "cli/address_parser.h"
#include "cli/command.h"

namespace unspool::cli {

// Visits `arguments`, or each line of standard input if there are none. A bad one is reported, and
// does not stop the rest. `before_waiting` lets a program on the other end of a pipe get answers.
Exit for_each_address(const std::vector<std::string>& arguments, AddressParser parser,
                      FunctionRef<void(Address)> visit, FunctionRef<void()> before_waiting);

}  // namespace unspool::cli
