#include "runtime/protocol/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "support/error.h"

namespace warpstop::protocol {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

sockaddr_un unix_address(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path) {
    throw Error("the socket path {} is longer than {} bytes; set WARPSTOP_SOCKET_DIR to a shorter one", path.string(),
                sizeof address.sun_path - 1);
  }
  path.native().copy(address.sun_path, sizeof address.sun_path);
  return address;
}

Descriptor new_socket() { return Descriptor(checked(::socket(AF_UNIX, kSocketType, 0), "make a socket")); }

bool peer_is_this_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

void Descriptor::close() {
  if (number_ >= 0) ::close(std::exchange(number_, -1));
}

int checked(int result, std::string_view what) {
  if (result < 0) throw Error("cannot {}: {}", what, std::strerror(errno));
  return result;
}

Descriptor duplicate(int descriptor) {
  return Descriptor(checked(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "copy a descriptor"));
}

std::filesystem::path socket_directory() {
  // Not XDG_RUNTIME_DIR or TMPDIR: a batch job and the login that attaches to it see different values of those.
  const char* chosen = std::getenv("WARPSTOP_SOCKET_DIR");
  auto path = std::filesystem::absolute(chosen && *chosen ? chosen : fmt::format("/tmp/warpstop-{}", geteuid()));
  if (!path.has_filename()) path = path.parent_path();
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    throw Error("cannot make the socket directory {}: {}", path.string(), std::strerror(errno));
  }
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw Error("{} is not a directory of yours with mode 700; fix that, or name another in WARPSTOP_SOCKET_DIR",
                path.string());
  }
  return path;
}

std::filesystem::path socket_of(pid_t process) { return socket_directory() / fmt::format("{}.sock", process); }

std::vector<pid_t> processes_with_sockets() {
  std::vector<pid_t> processes;
  for (const auto& entry : std::filesystem::directory_iterator(socket_directory())) {
    const std::string name = entry.path().filename();
    pid_t process = 0;
    const char* rest = std::from_chars(name.data(), name.data() + name.size(), process).ptr;
    if (process > 0 && std::string_view(rest) == ".sock") processes.push_back(process);
  }
  std::sort(processes.begin(), processes.end());
  return processes;
}

Listener::Listener(std::filesystem::path path) : path_(std::move(path)), socket_(new_socket()) {
  const sockaddr_un address = unix_address(path_);
  const std::string what = "listen on " + path_.string();
  unlink(path_.c_str());  // left by a killed process that had the same id
  checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), what);
  checked(listen(socket_.get(), SOMAXCONN), what);
}

Listener::~Listener() {
  if (socket_) unlink(path_.c_str());
}

Descriptor Listener::accept() {
  Descriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  return client && peer_is_this_user(client) ? std::move(client) : Descriptor();
}

Descriptor connect_to(const std::filesystem::path& path) {
  const sockaddr_un address = unix_address(path);
  Descriptor socket = new_socket();
  const int result = connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  if (result != 0 && (errno == ENOENT || errno == ECONNREFUSED)) return {};
  checked(result, "connect to " + path.string());
  if (!peer_is_this_user(socket)) throw Error("{} is served by another user", path.string());
  return socket;
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, kSocketType, 0, ends.data()), "make a pair of sockets");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace warpstop::protocol
