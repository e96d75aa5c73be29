#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace warpstop::commands {

/// The kernels that were launched since the program last waited for its device. The driver tells neither which one is
/// running nor which has faulted, so these are the suspects. Any thread may use it.
class LatestLaunches {
 public:
  void launched(std::string_view symbol);
  /// A debugged launch is over. If it faulted, that has been reported.
  void ended(std::string_view symbol, bool faulted);
  void all_ended();

  // Whole sentences, or nothing.
  std::string interrupt_advice() const;
  /// Every later call of the program fails with the same error, so only the first gives a report.
  std::string fault_report(std::string_view error);

 private:
  std::string suspects() const;

  mutable std::mutex mutex_;
  std::vector<std::string> symbols_;  ///< the newest few, newest first
  bool more_ = false, fault_reported_ = false;
};

}  // namespace warpstop::commands
