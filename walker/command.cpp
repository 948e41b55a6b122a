#include "walker/command.h"

#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "walker/host.h"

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

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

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

ChildCommand::~ChildCommand() {
  if (status()) return;
  channel_ = Descriptor();
  kill(pid_, SIGTERM);
}

void ChildCommand::start() {
  running_child = pid_;
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, pass_on);
  std::signal(SIGCHLD, SIG_DFL);
  int cause = 0;
  send(channel_.get(), "", 1, MSG_NOSIGNAL);
  if (read(channel_.get(), &cause, sizeof cause) > 0)
    fail("cannot run {}: {}", name_, std::generic_category().message(cause));
}

std::optional<int> ChildCommand::status() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) != 0) {
    status_ = status;
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGTERM, SIG_DFL);
  }
  return status_;
}

// With PTRACE_O_TRACEEXIT, even a thread that is about to end stops.
Pause::Pause(pid_t thread)
    : thread_(ptrace(PTRACE_SEIZE, thread, nullptr, PTRACE_O_TRACEEXIT) == 0 ? thread : 0) {
  if (thread_ != 0) ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr);
}

Pause::~Pause() {
  siginfo_t stop{};
  if (thread_ == 0 || waitid(P_PID, thread_, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0)
    return;
  // It may have stopped for a signal, which must not be lost.
  const long signal = stop.si_status >> 8 == 0 ? stop.si_status : 0;
  if (stop.si_code == CLD_TRAPPED && ptrace(PTRACE_DETACH, thread_, nullptr, signal) == 0) return;
  // It was killed, and its parent hears of that only after its tracer has.
  if (thread_ != running_child) waitpid(thread_, nullptr, __WALL);
}

}  // namespace unspool
