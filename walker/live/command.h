// A command that runs as a child of this process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/system.h"
#include "walker/live/signals.h"

namespace unspool {

// While it runs, Ctrl-C and SIGQUIT are left to it, and SIGTERM and SIGHUP are passed on. A signal
// that was ignored stays so, here and in the command.
class ChildCommand {
 public:
  // The child waits for start(). Its standard output becomes `output`.
  ChildCommand(std::vector<std::string> arguments, int output);
  ~ChildCommand();  // waits for it, so that an error leaves nothing running behind the prompt

  pid_t pid() const { return pid_; }
  void start();  // throws if the command cannot be run

  // As wait() gives it, once the command has ended.
  std::optional<int> status();

 private:
  SignalScope signals_;
  std::string name_;
  pid_t pid_;
  Descriptor channel_;
  std::optional<int> status_;
};

}  // namespace unspool
