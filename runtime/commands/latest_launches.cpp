#include "runtime/commands/latest_launches.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runtime/symbols/names.h"
#include "support/text.h"

namespace warpstop::commands {

void LatestLaunches::launched(std::string_view symbol) {
  constexpr size_t kMostSuspects = 4;
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find(symbols_, symbol);
  if (found == symbols_.end()) {
    more_ |= symbols_.size() == kMostSuspects;
    symbols_.resize(std::min(symbols_.size() + 1, kMostSuspects));
    symbols_.back() = symbol;
    found = symbols_.end() - 1;
  }
  std::rotate(symbols_.begin(), found, found + 1);
}

void LatestLaunches::ended(std::string_view symbol, bool faulted) {
  const std::lock_guard lock(mutex_);
  std::erase(symbols_, symbol);
  fault_reported_ |= faulted;
}

void LatestLaunches::all_ended() {
  const std::lock_guard lock(mutex_);
  symbols_.clear();
  more_ = fault_reported_ = false;
}

std::string LatestLaunches::suspects() const {
  std::string names;
  for (const std::string& symbol : symbols_) {
    names += (names.empty() ? "" : ", ") + printable(symbols::FunctionName::of(symbol).qualified);
  }
  if (symbols_.size() == 1 && !more_) return names;
  return fmt::format("one of these, newest first: {}{}", names, more_ ? ", or an earlier one" : "");
}

std::string LatestLaunches::interrupt_advice() const {
  const std::lock_guard lock(mutex_);
  if (symbols_.empty()) return "";
  const bool one = symbols_.size() == 1 && !more_;
  return fmt::format(
      R"(If a kernel is running, it is {}. To stop it, run again with "set kernels {}" or "catch hang SECONDS".)",
      suspects(), one ? printable(symbols::FunctionName::of(symbols_[0]).plain()) : "*");
}

std::string LatestLaunches::fault_report(std::string_view error) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(fault_reported_, true)) return "";
  std::string text = fmt::format("A kernel has faulted: {}.", error);
  if (!symbols_.empty()) text += fmt::format(" It was {}.", suspects());
  return text;
}

}  // namespace warpstop::commands
