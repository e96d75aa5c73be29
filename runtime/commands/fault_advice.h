#pragma once

// What to do about a fault that has ended a launch, as sentences. `error` is the device's description of it.

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "runtime/commands/session.h"

namespace warpstop::commands {

/// What each launch's last stop has caught, unless `skip` or `redirect` has dealt with it.
class PendingCatches {
 public:
  void note_stop(const control::Target& target, const control::StopReport& report);
  void forget(const control::Target& target) { kinds_.erase(target.number()); }
  bool has(const control::Target& target, control::Catchpoint::Kind kind) const;

 private:
  std::map<uint64_t, std::set<control::Catchpoint::Kind>> kinds_;  ///< by launch
};

// Neither recommends a catchpoint that was on already. They say how the fault got past that one.

/// For a launch that was not debugged.
std::string fault_advice(std::string_view error, const control::Breakpoints& breakpoints);
/// For one that was.
std::string fault_advice(std::string_view error, Session& session, control::Target& target);

}  // namespace warpstop::commands
