#pragma once

#include <exception>
#include <new>
#include <string>
#include <system_error>

namespace warpstop {

/// What to tell a user of an exception. The standard library's own words for a lack of memory do not name the cause.
inline std::string message_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "the host is out of memory";
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again) {
    return "the host is out of memory or of threads";
  }
  return error.what();
}

/// Undoes a temporary change, however its scope is left.
template <typename Action>
class OnLeaving {
 public:
  explicit OnLeaving(Action action) : action_(std::move(action)) {}
  OnLeaving(const OnLeaving&) = delete;
  ~OnLeaving() { action_(); }

 private:
  Action action_;
};

}  // namespace warpstop
