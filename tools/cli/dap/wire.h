#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/protocol/json.h"
#include "runtime/protocol/socket.h"

namespace warpstop::cli::dap {

using protocol::Json;

/// The editor's end: messages of the Debug Adapter Protocol on what were standard input and output.
///
/// It takes the standard streams over, so that nothing else can break the framing. From then on this process and its
/// children read nothing, and what they write becomes "output" events. It must live until the process ends.
class Wire {
 public:
  Wire();

  int input() const { return input_.get(); }
  /// Reads what has arrived, and waits if nothing has. False at the end of the input.
  bool receive();
  /// The next whole message, which is "discarded" if it is not JSON. Throws an Error if the framing is broken.
  std::optional<Json> next_message();

  void send(Json message);
  void send_event(const std::string& name, Json body);
  /// Sends all that has been written to the standard streams so far.
  void flush_output();
  /// For a last complaint, which the editor can no longer be sent.
  void give_back_standard_error();

 private:
  struct Capture {
    const char* category = nullptr;
    protocol::Descriptor source;
    std::string unsent;
  };
  void forward_output(bool all);

  protocol::Descriptor input_, output_, standard_error_;
  std::string received_;
  std::recursive_mutex mutex_;
  int64_t last_sequence_ = 0;
  std::array<Capture, 2> captures_;
};

}  // namespace warpstop::cli::dap
