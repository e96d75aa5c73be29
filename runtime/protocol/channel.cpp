#include "runtime/protocol/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace warpstop::protocol {

void Channel::receive() {
  input_.erase(0, taken_);
  searched_ -= std::exchange(taken_, 0);
  std::array<char, 65536> chunk;
  const ssize_t count = read(socket_.get(), chunk.data(), chunk.size());
  if (count > 0) {
    input_.append(chunk.data(), count);
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    input_ended_ = true;
  }
}

std::optional<std::string> Channel::next_line() {
  searched_ = std::min(input_.find('\n', searched_), input_.size());
  const bool whole = searched_ < input_.size();
  if (!whole && !(input_ended_ && unread() > 0)) return std::nullopt;
  std::string line = input_.substr(taken_, searched_ - taken_);
  taken_ = searched_ += whole ? 1 : 0;
  return line;
}

void Channel::queue(std::string_view line) {
  if (sent_ > unsent()) output_.erase(0, std::exchange(sent_, 0));
  output_.append(line).push_back('\n');
}

void Channel::send() {
  if (unsent() == 0) return;
  const ssize_t count = ::send(socket_.get(), output_.data() + sent_, unsent(), MSG_NOSIGNAL);
  if (count >= 0) {
    sent_ += count;
  } else if (errno != EAGAIN && errno != EINTR) {
    sent_ = output_.size();
  }
}

}  // namespace warpstop::protocol
