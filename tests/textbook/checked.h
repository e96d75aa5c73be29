#pragma once

// With TEST_CATCH=memory the textbook's kernels run under that catchpoint, which must find nothing.

#include <doctest/doctest.h>

#include <cstdlib>

#include "runtime/commands/service.h"

namespace warpstop::test {

inline const char* requested_catch() { return std::getenv("TEST_CATCH"); }

inline void run_checked(const device::Launch& launch) {
  struct Running : control::Host {
    bool running() override { return true; }
    void run() override {}
    void kill() override {}
    void detach() override {}
  } host;
  std::string said;
  commands::Service service(host);
  const auto ignore = [](const commands::Result&) {};
  const commands::Service::ClientId client = service.connect([&](const commands::Event& event) {
    said += event.text;
    if (event.kind == "held") service.submit(client, "kill", ignore);
  });
  service.submit(client, std::string("catch ") + requested_catch(), ignore);
  CHECK(service.debug(launch));
  CHECK(said == "");
}

}  // namespace warpstop::test
