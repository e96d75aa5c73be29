#pragma once

#include <sys/types.h>

#include <filesystem>
#include <utility>
#include <vector>

namespace warpstop::protocol {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

 private:
  int number_ = -1;
};

/// Gives a system call's result, or throws an Error that says "cannot WHAT: " and the system's reason.
int checked(int result, std::string_view what);

/// Another descriptor for the same file, which is closed on exec.
Descriptor duplicate(int descriptor);

/// Where this user's sockets are: WARPSTOP_SOCKET_DIR, or /tmp/warpstop-UID. It is made if it is missing.
/// Throws an Error unless it is a real directory that is this user's and closed to all others.
std::filesystem::path socket_directory();
/// The socket on which a process that has the library loaded is served.
std::filesystem::path socket_of(pid_t process);
/// The processes that have a socket file, in order. Those that were killed leave theirs behind.
std::vector<pid_t> processes_with_sockets();

// Every socket here is non-blocking and closed on exec, and its peer has been checked to be this user.

/// A listening socket, whose file is removed with it.
class Listener {
 public:
  explicit Listener(std::filesystem::path path);
  ~Listener();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return socket_.get(); }
  /// Empty if nobody is waiting, or if it was another user.
  Descriptor accept();
  /// Closes the socket but leaves the file, which is the parent's.
  void close_after_fork() { socket_.close(); }

 private:
  std::filesystem::path path_;
  Descriptor socket_;
};

/// Gives an empty descriptor if nothing listens there. Throws an Error for any other failure.
Descriptor connect_to(const std::filesystem::path& path);
std::pair<Descriptor, Descriptor> socket_pair();

}  // namespace warpstop::protocol
