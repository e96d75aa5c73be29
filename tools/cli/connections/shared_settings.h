#pragma once

#include <set>

#include "runtime/api/api.h"

namespace warpstop::cli {

/// The breakpoints and settings that all processes of a program share, as the requests that make them.
///
/// A shared breakpoint has one number in every process. A process may also have breakpoints of its own, as from
/// warpstop_break(). New ones avoid those numbers, and requests about them stay in that process.
class SharedSettings {
 public:
  using Requests = std::vector<api::Request>;

  /// Whether a request changes what every process, present or future, must know.
  static bool covers(const api::Request& request, bool stopped);

  uint32_t next_number() const { return last_number_ + 1; }
  void note_number(uint32_t number) { last_number_ = std::max(last_number_, number); }

  // Each of these is told what has happened in one process, and gives what the others must be sent.
  Requests after_request(api::Request request, const api::Reply& reply);  ///< that covers() holds for, and succeeded
  Requests after_continue(const api::IgnoreCounts& counts);
  Requests after_stop(const api::Stopped& stop);
  Requests after_exit(const api::IgnoreCounts& left);

  Requests for_new_process() const;
  void end_run() { to_ignore_.clear(); }

 private:
  Requests for_each_shared(api::ChangeBreakpoints change, const std::vector<uint32_t>& numbers);

  Requests history_;
  std::set<uint32_t> numbers_;   ///< of the shared breakpoints that exist
  api::IgnoreCounts to_ignore_;  ///< what is left of a `continue COUNT`
  uint32_t last_number_ = 0;
};

}  // namespace warpstop::cli
