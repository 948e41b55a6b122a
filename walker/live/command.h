// A command that runs as a child of this process.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/parallel.h"
#include "base/system.h"

namespace unspool {

// While it runs, Ctrl-C is left to it, and SIGTERM and SIGHUP are passed on. A signal that
// was ignored stays so, here and in the command.
class ChildCommand {
 public:
  // The child waits for start(). Its standard output becomes `output`.
  ChildCommand(std::vector<std::string> arguments, int output);
  ~ChildCommand();

  pid_t pid() const { return pid_; }
  void start();  // throws if the command cannot be run

  // As wait() gives it, once the command has ended.
  std::optional<int> status();

 private:
  void handle(int signal, sighandler_t handler);

  std::map<int, struct sigaction> replaced_;
  std::string name_;
  pid_t pid_;
  Descriptor channel_;
  std::optional<int> status_;
};

// Holds threads still as a debugger would, so that their parents see no stop.
class Pauses {
 public:
  // Does nothing to a thread that is gone, or that has a debugger already.
  void hold(pid_t process, pid_t thread);

  // Never waits: a thread that has not stopped yet is left for a later call.
  void release_unless(FunctionRef<bool(pid_t process)> must_wait);

  bool empty() const { return held_.empty(); }

 private:
  std::map<pid_t, pid_t> held_;  // the process of each thread
};

}  // namespace unspool
