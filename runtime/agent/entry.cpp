// How libwarpstop.so gets control. Only the shared library holds this file.

#include <dlfcn.h>

#include <cerrno>
#include <cstdlib>
#include <new>

#include "runtime/agent/agent.h"
#include "runtime/cuda/launches/cuda_launches.h"
#include "support/memory_reserve.h"
#include "warpstop/warpstop.h"

namespace warpstop::agent {
namespace {

/// After LD_PRELOAD or linking, asks the driver to call this library when the program initializes CUDA.
void claim_injection(const Log& log) {
  Dl_info library{};
  ensure(dladdr(reinterpret_cast<void*>(&claim_injection), &library) != 0, "the library cannot find its own file");
  const auto own = std::filesystem::absolute(library.dli_fname);
  const char* taken = std::getenv(kInjectionVariable);
  std::error_code missing;
  if (taken == nullptr || *taken == 0) {
    setenv(kInjectionVariable, own.c_str(), 1);
  } else if (own.filename() != taken && !std::filesystem::equivalent(own, taken, missing)) {
    log.report(fmt::format("{} already names {}, so this library will see no kernel. Unset it to debug.",
                           kInjectionVariable, taken));
  }
}

/// A process that never initializes CUDA has no agent to say so.
void summarize_without_cuda() {
  if (Agent::started()) return;
  Log(read_configuration())
      .report(fmt::format("No kernel has run: {} never initialized CUDA.", program_invocation_name));
}

void on_out_of_memory() {
  if (!free_memory_reserve()) throw std::bad_alloc();
}

/// Starts no thread and opens no socket: a preloaded library also lands in shells and tools that never use CUDA.
__attribute__((constructor)) void on_library_load() {
  std::set_new_handler(on_out_of_memory);  // of this library's own copy of the C++ library, not of the program's
  const Log log;
  try {
    claim_injection(log);
    const Configuration configuration = read_configuration();
    if (!configuration.cli_socket.empty()) return;  // the CLI has reported them
    for (const std::string& problem : configuration.problems) log.report(problem);
    if (configuration.summary) std::atexit(summarize_without_cuda);
  } catch (const std::exception& error) {
    log.report(error.what());
  }
}

}  // namespace
}  // namespace warpstop::agent

/// Called by the CUDA driver. It always reports success: the program must run even if it cannot be debugged.
extern "C" WARPSTOP_API int InitializeInjection() {
  using namespace warpstop::agent;
  try {
    Agent& agent = Agent::get();
    warpstop::cuda::feed_launches(agent.service(), agent.configuration().devices,
                                  [](auto& text) { Log().report(text); });
  } catch (const std::exception& error) {
    Agent::report_failed_start(error.what());
  }
  return 1;
}
