#include "walker/live/command.h"

#include <sys/ptrace.h>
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

// With a zero `si_pid` if it is running, and nothing if it is neither a child nor traced.
std::optional<siginfo_t> peek_at(pid_t thread) {
  siginfo_t change{};
  if (waitid(P_PID, thread, &change, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
    return std::nullopt;
  return change;
}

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

ChildCommand::~ChildCommand() {
  if (status()) return;
  channel_ = Descriptor();
  kill(pid_, SIGTERM);
}

void ChildCommand::handle(int signal, sighandler_t handler) {
  struct sigaction& before = replaced_[signal];
  sigaction(signal, nullptr, &before);
  if (before.sa_handler != SIG_IGN) std::signal(signal, handler);
}

void ChildCommand::start() {
  running_child = pid_;
  handle(SIGINT, SIG_IGN);
  for (const int signal : {SIGTERM, SIGHUP}) handle(signal, pass_on);
  // Ignoring this would lose the command's status. The child has its own copy of the setting.
  std::signal(SIGCHLD, SIG_DFL);
  int cause = 0;
  send(channel_.get(), "", 1, MSG_NOSIGNAL);
  if (read(channel_.get(), &cause, sizeof cause) > 0)
    fail("cannot run {}: {}", name_, std::generic_category().message(cause));
}

std::optional<int> ChildCommand::status() {
  if (status_) return status_;
  const std::optional<siginfo_t> change = peek_at(pid_);
  if (!change || (change->si_pid != 0 && change->si_code != CLD_TRAPPED)) {
    waitpid(pid_, &status_.emplace(), 0);
    for (const auto& [signal, action] : replaced_) sigaction(signal, &action, nullptr);
  }
  return status_;
}

// With PTRACE_O_TRACEEXIT, even a thread that is about to end stops.
void Pauses::hold(pid_t process, pid_t thread) {
  if (held_.contains(thread) || ptrace(PTRACE_SEIZE, thread, nullptr, PTRACE_O_TRACEEXIT) != 0)
    return;
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  held_[thread] = process;
}

void Pauses::release_unless(FunctionRef<bool(pid_t)> must_wait) {
  std::erase_if(held_, [&](const std::pair<const pid_t, pid_t>& each) {
    auto [thread, process] = std::pair<pid_t, pid_t>(each);
    if (must_wait(process)) return false;
    std::optional<siginfo_t> change = peek_at(thread);
    // A thread that calls exec takes its process's id.
    if (!change && !held_.contains(process)) change = peek_at(thread = process);
    if (!change) return true;
    if (change->si_code == CLD_TRAPPED) {
      // It may have stopped for a signal, which must not be lost.
      const long signal = change->si_status >> 8 == 0 ? change->si_status : 0;
      return ptrace(PTRACE_DETACH, thread, nullptr, signal) == 0;
    }
    // It was killed, and its parent hears of that only after its tracer has.
    if (change->si_pid != 0 && thread != running_child) waitpid(thread, nullptr, __WALL);
    return change->si_pid != 0;
  });
}

}  // namespace unspool
