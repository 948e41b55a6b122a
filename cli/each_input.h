// Running a command on each of its inputs.
#pragma once

#include "cli/command.h"
#include "formats/inputs/search.h"
#include "formats/object/archive.h"

namespace unspool::cli {

// What one input adds to the output.
struct Outcome {
  std::string text;
  std::vector<std::string> warnings{};
  Exit exit = Exit::ok;
  std::function<void()> then{};        // runs in the order of the inputs, one at a time
  std::vector<UnreadMember> unread{};  // of a static library
};

struct InputOptions {
  bool opens_packages = true;
  bool names_all_skipped = false;  // and not only the first few for each cause

  // In a member of a package, and in why it cannot be read.
  std::function<Interest(const std::string& member)> interest_in =
      [](const std::string& /*member*/) { return Interest::some; };

  Omissions* omissions = nullptr;  // filled in, if not null
};

// Runs `work` on each input in parallel, and prints outcomes and errors in the order given. A
// directory or a package stands for every binary in it; `work` throws NotABinary to skip one of
// those. Returns the highest exit code.
Exit for_each_input(const std::vector<std::string>& paths, FunctionRef<Outcome(const File&)> work,
                    const InputOptions& options = {});

}  // namespace unspool::cli
