#pragma once

#include <csignal>
#include <thread>

namespace warpstop {

/// Blocks this thread's signals for a while. Threads that it starts meanwhile keep them blocked, so they never take a
/// signal that was meant for the program, nor die of SIGPIPE.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

/// Runs a function on a thread that takes no signals, and that nobody waits for.
template <typename Body>
void start_detached(Body body) {
  const SignalsBlocked for_the_thread;
  std::thread(std::move(body)).detach();
}

}  // namespace warpstop
