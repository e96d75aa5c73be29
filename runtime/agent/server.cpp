#include "runtime/agent/server.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <new>
#include <thread>

#include "runtime/commands/dialogue.h"
#include "runtime/protocol/channel.h"

namespace warpstop::agent {
namespace {

constexpr size_t kMostClients = 64;
constexpr unsigned kMostOpenRequests = 16;
constexpr size_t kBacklogThatPauses = 1 << 20;
constexpr size_t kBacklogThatDrops = 64 << 20;

}  // namespace

struct Server::Client {
  explicit Client(protocol::Descriptor socket) : channel(std::move(socket)) {}

  bool may_ask() const { return open_requests < kMostOpenRequests && channel.unsent() < kBacklogThatPauses; }
  bool has_more_to_ask() const { return !refused && !(channel.input_ended() && channel.unread() == 0); }
  bool is_over() const { return lost || (!has_more_to_ask() && open_requests == 0 && channel.unsent() == 0); }

  protocol::Channel channel;
  std::optional<debugger::Service::ClientId> id;  ///< none until it has been greeted
  commands::Dialogue dialogue;                    ///< for the control thread alone
  unsigned open_requests = 0;
  std::atomic<bool> attached = false;
  bool refused = false;  ///< it gets what is queued, and is then dropped
  bool lost = false;
};

Server::Server(debugger::Service& service, std::function<void()> on_left)
    : service_(service),
      on_left_(std::move(on_left)),
      wakeup_(protocol::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event descriptor")),
      thread_([this] { serve(); }) {}

Server::~Server() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  wake();
  thread_.join();
  for (const ClientRef& client : clients_) {
    if (client->id) service_.disconnect(*client->id);
  }
}

void Server::listen(const std::filesystem::path& path) {
  const std::lock_guard lock(mutex_);
  listener_.emplace(path);
  wake();
}

void Server::adopt(protocol::Descriptor socket) {
  const std::lock_guard lock(mutex_);
  clients_.emplace_back(std::make_shared<Client>(std::move(socket)))->attached = true;
  ++attached_;
  wake();
}

void Server::finish() {
  std::unique_lock lock(mutex_);
  listener_.reset();
  wake();
  progress_.wait_for(lock, std::chrono::seconds(1), [this] {
    return std::all_of(clients_.begin(), clients_.end(), [](auto& client) { return client->channel.unsent() == 0; });
  });
}

void Server::after_fork_in_child() {
  // While a child held copies of the sockets, clients would not see the parent die.
  if (listener_) listener_->close_after_fork();
  for (const ClientRef& client : clients_) client->channel.close();
  wakeup_.close();
}

void Server::serve() {
  while (true) {
    try {
      return serve_clients();
    } catch (const std::bad_alloc&) {  // which must not abort the program
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
}

void Server::serve_clients() {
  std::unique_lock lock(mutex_);
  while (!ending_) {
    const std::vector<ClientRef> clients(clients_.begin(), clients_.end());
    lock.unlock();
    for (const ClientRef& client : clients) {
      try {
        if (!client->id) greet(client);
        while (const auto line = next_request(*client)) handle(client, *line);
      } catch (const std::exception&) {  // out of memory: the program matters more than this client
        const std::lock_guard guard(mutex_);
        client->lost = true;
      }
      lock.lock();
      const bool over = client->is_over();
      lock.unlock();
      if (over) drop(client);
    }
    lock.lock();
    progress_.notify_all();
    wait_for_sockets(lock);
  }
}

void Server::wait_for_sockets(std::unique_lock<std::mutex>& lock) {
  std::vector<pollfd> waits{{wakeup_.get(), POLLIN}, {listener_ ? listener_->descriptor() : -1, POLLIN}};
  for (const ClientRef& client : clients_) {
    const bool reads = client->may_ask() && !client->refused && !client->channel.input_ended() &&
                       client->channel.unread() <= protocol::kLongestRequest;
    const bool writes = client->channel.unsent() > 0;
    waits.push_back({client->channel.descriptor(), static_cast<short>((reads ? POLLIN : 0) | (writes ? POLLOUT : 0))});
  }
  lock.unlock();
  poll(waits.data(), waits.size(), -1);
  eventfd_t wakes = 0;
  eventfd_read(wakeup_.get(), &wakes);
  lock.lock();

  auto client = clients_.begin();  // other threads only append
  for (const pollfd& wait : std::span(waits).subspan(2)) {
    Client& each = **client++;
    each.channel.send();
    if ((wait.revents & POLLIN) != 0) each.channel.receive();
    if ((wait.revents & (POLLHUP | POLLERR | POLLNVAL)) != 0) each.lost = true;
  }
  if (listener_ && waits[1].revents != 0) {
    errno = 0;
    protocol::Descriptor socket = listener_->accept();
    const bool out_of_descriptors = !socket && (errno == EMFILE || errno == ENFILE);
    if (socket) admit(std::move(socket));
    if (out_of_descriptors) progress_.wait_for(lock, std::chrono::milliseconds(50));  // or poll() would spin
  }
}

/// When there is no room, the oldest client that has never made a request gives way: idlers must not lock users out.
void Server::admit(protocol::Descriptor socket) {
  if (clients_.size() >= kMostClients) {
    const auto idle = std::ranges::find_if(clients_, [](const ClientRef& client) { return !client->attached; });
    if (idle == clients_.end()) return;
    (*idle)->lost = true;
  }
  clients_.push_back(std::make_shared<Client>(std::move(socket)));
}

void Server::greet(const ClientRef& client) {
  post(*client, protocol::hello_message(service_.stopped(), waiting), false);
  Client& to = *client;
  const auto is_behind = [this, &to] {
    const std::lock_guard lock(mutex_);
    return to.attached && !to.lost && to.channel.unsent() > 0;
  };
  client->id =
      service_.connect([this, &to](const auto& event) { post(to, protocol::event_message(event), false); }, is_behind);
}

std::optional<std::string> Server::next_request(Client& client) {
  const std::lock_guard lock(mutex_);
  if (client.refused || !client.may_ask()) return std::nullopt;
  auto line = client.channel.next_line();
  if ((line ? line->size() : client.channel.unread()) > protocol::kLongestRequest) {
    const api::Failure failure(api::ErrorKind::kSyntax, "a request is limited to {} bytes", protocol::kLongestRequest);
    client.channel.queue(protocol::reply_message({}, {.failure = failure}));
    client.refused = true;
    return std::nullopt;
  }
  if (line) ++client.open_requests;
  return line;
}

void Server::handle(const ClientRef& client, const std::string& line) {
  std::optional<int64_t> id;
  try {
    const protocol::Request request = protocol::read_request(line, id);
    if (!client->attached.exchange(true)) ++attached_;
    dispatch(client, id.value_or(0), request);
  } catch (const Error& error) {
    post(*client, protocol::reply_message(id, {.failure = api::Failure::from(error)}), true);
  }
}

void Server::dispatch(const ClientRef& client, int64_t id, const protocol::Request& request) {
  const auto answer_with = [=, this](auto message_for) {
    return [=, this](const auto& result) { post(*client, message_for(id, result), true); };
  };
  if (const auto* typed = std::get_if<api::Request>(&request)) {
    service_.submit(*client->id, *typed, answer_with(protocol::reply_message));
  } else if (const auto* command = std::get_if<protocol::CommandLine>(&request)) {
    const auto run = [client, line = command->line](const api::Call& call) {
      return client->dialogue.take({line}, call);
    };
    service_.submit(*client->id, run, answer_with(protocol::result_message), commands::interrupts(command->line));
  } else if (const auto* partial = std::get_if<protocol::CompleteLine>(&request)) {
    const auto complete = [client, line = partial->line](const api::Call& call) {
      return client->dialogue.complete(line, call);
    };
    service_.submit(*client->id, complete, answer_with(protocol::completions_message));
  } else {
    post(*client, protocol::reply_message(id, {}), true);
  }
}

void Server::drop(const ClientRef& client) {
  if (client->id) service_.disconnect(*client->id);
  {
    const std::lock_guard lock(mutex_);
    client->channel.close();
    clients_.remove(client);
  }
  if (!client->attached) return;
  --attached_;
  if (on_left_) on_left_();
}

void Server::post(Client& client, const std::string& message, bool answers_request) {
  const std::lock_guard lock(mutex_);
  if (answers_request) --client.open_requests;
  if (client.channel.unsent() > kBacklogThatDrops) client.lost = true;
  if (!client.lost) client.channel.queue(message);
  if (answers_request) client.channel.send();  // the user is waiting, and the server's thread takes a while to wake
  wake();
}

void Server::wake() { eventfd_write(wakeup_.get(), 1); }

}  // namespace warpstop::agent
