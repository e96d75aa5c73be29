#include "runtime/simulator/transfers.h"

#include <algorithm>

namespace warpstop::simulator {

void Transfers::start(Engine engine, Landing landing, uint64_t due) {
  entries_.push_back({engine, std::move(landing), due});
}

void Transfers::commit(Engine engine, unsigned scoreboard) {
  entries_.push_back({.engine = engine, .scoreboard = scoreboard});
}

void Transfers::await(unsigned scoreboard, unsigned left) {
  while (std::ranges::count(entries_, scoreboard, &Entry::scoreboard) > left) {
    land_through(std::ranges::find(entries_, scoreboard, &Entry::scoreboard) - entries_.begin());
  }
}

void Transfers::land_due(uint64_t now) {
  const auto is_due = [now](const Entry& entry) { return entry.due <= now; };
  for (auto due = std::ranges::find_if(entries_, is_due); due != entries_.end();
       due = std::ranges::find_if(entries_, is_due)) {
    land_through(due - entries_.begin());
  }
}

void Transfers::land_unordered() {
  for (Entry& entry : entries_) {
    if (entry.engine == Engine::kUnordered) entry.due = 0;
  }
  land_due(0);
}

void Transfers::land_through(size_t last) {
  const Engine engine = entries_[last].engine;
  std::vector<Entry> waiting = std::move(entries_);
  entries_.clear();
  for (size_t i = 0; i < waiting.size(); ++i) {
    const bool lands = i == last || (i < last && waiting[i].engine == engine && engine != Engine::kUnordered);
    if (!lands) {
      entries_.push_back(std::move(waiting[i]));
    } else if (waiting[i].landing) {
      waiting[i].landing();
    }
  }
}

}  // namespace warpstop::simulator
