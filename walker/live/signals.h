// Signals that are handled for a while.
#pragma once

#include <csignal>
#include <map>
#include <utility>

namespace unspool {

class SignalScope {
 public:
  SignalScope() = default;
  SignalScope(const SignalScope&) = delete;
  ~SignalScope() { restore(); }

  // A signal that was ignored stays so.
  void handle(int signal, sighandler_t handler) {
    struct sigaction& before = replaced_[signal];
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) std::signal(signal, handler);
  }

  void restore() {
    for (const auto& [signal, action] : std::exchange(replaced_, {}))
      sigaction(signal, &action, nullptr);
  }

 private:
  std::map<int, struct sigaction> replaced_;
};

}  // namespace unspool
