// A command that runs as a child of this process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace unspool {

// Closes its descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept { std::swap(number_, other.number_); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_ = -1;
};

// While it runs, Ctrl-C is left to it, and SIGTERM is passed on.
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
  std::string name_;
  pid_t pid_;
  Descriptor channel_;
  std::optional<int> status_;
};

// Holds a thread still while it lives, as a debugger would, so that its parent sees no stop. It
// does nothing to one that is gone, or that has a debugger already.
class Pause {
 public:
  explicit Pause(pid_t thread);
  Pause(const Pause&) = delete;
  ~Pause();

 private:
  pid_t thread_;
};

}  // namespace unspool
