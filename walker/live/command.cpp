#include "walker/live/command.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"

namespace unspool {
namespace {

volatile sig_atomic_t running_child = 0;

void pass_on(int signal) { kill(running_child, signal); }

// Waits for a byte, and sends back errno if it cannot run the command.
[[noreturn]] void become(const std::vector<char*>& arguments, int output, int channel) {
  char go = 0;
  if (read(channel, &go, 1) == 1) {
    dup2(output, STDOUT_FILENO);
    execvp(arguments[0], arguments.data());
    const int cause = errno;
    send(channel, &cause, sizeof cause, MSG_NOSIGNAL);
  }
  _exit(EXIT_FAILURE);
}

}  // namespace

ChildCommand::ChildCommand(std::vector<std::string> arguments, int output)
    : name_(arguments.at(0)) {
  std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  std::array<int, 2> ends{};
  check_system_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
                    "start a process");
  channel_ = Descriptor(ends[0]);
  const Descriptor childs_end(ends[1]);
  pid_ = fork();
  check_system_call(pid_, "start a process");
  if (pid_ != 0) return;
  close(ends[0]);
  become(pointers, output, ends[1]);
}

// A child that was never started ends when its channel closes.
ChildCommand::~ChildCommand() {
  channel_ = Descriptor();
  if (!status_) waitpid(pid_, nullptr, 0);
}

void ChildCommand::start() {
  running_child = pid_;
  for (const int signal : {SIGINT, SIGQUIT, SIGPIPE}) signals_.handle(signal, SIG_IGN);
  for (const int signal : {SIGTERM, SIGHUP}) signals_.handle(signal, pass_on);
  // Ignoring this would lose the command's status. The child has its own copy of the setting.
  std::signal(SIGCHLD, SIG_DFL);
  int cause = 0;
  send(channel_.get(), "", 1, MSG_NOSIGNAL);
  if (read(channel_.get(), &cause, sizeof cause) > 0)
    fail("cannot run {}: {}", name_, std::generic_category().message(cause));
}

std::optional<int> ChildCommand::status() {
  if (status_) return status_;
  if (int status = 0; waitpid(pid_, &status, WNOHANG) != 0) {
    status_ = status;
    signals_.restore();
  }
  return status_;
}

}  // namespace unspool
