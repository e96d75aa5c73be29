#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace warpstop::simulator {

/// One warp's asynchronous copies. Each lands as late as it may, so that code which fails to wait sees stale bytes.
class Transfers {
 public:
  using Landing = std::function<void()>;
  /// What goes down one of the first two lands in order.
  enum class Engine : uint8_t { kCopy, kBulkStore, kUnordered };
  static constexpr uint64_t kWhenAwaited = ~uint64_t{0};

  /// What signals an mbarrier is only polled for, and so needs a time at which it is `due`.
  void start(Engine engine, Landing landing, uint64_t due = kWhenAwaited);
  /// Ends a group of an engine's copies, and counts it on a scoreboard.
  void commit(Engine engine, unsigned scoreboard);
  /// Lands the oldest groups on a scoreboard, until at most `left` remain.
  void await(unsigned scoreboard, unsigned left);
  /// With kWhenAwaited, lands everything.
  void land_due(uint64_t now);
  void land_unordered();
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    Engine engine;
    Landing landing;  // none for the end of a group
    uint64_t due = kWhenAwaited;
    unsigned scoreboard = ~0U;
  };
  void land_through(size_t last);

  std::vector<Entry> entries_;
};

}  // namespace warpstop::simulator
