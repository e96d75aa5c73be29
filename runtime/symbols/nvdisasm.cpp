#include "runtime/symbols/nvdisasm.h"

#include "support/child_process.h"
#include "support/error.h"
#include "support/toolkit.h"

namespace warpstop::symbols {

std::string run_nvdisasm(ByteView cubin, std::vector<std::string> options) {
  const std::filesystem::path tool = find_tool("nvdisasm");
  if (tool.empty()) {
    throw Error("disassembling needs nvdisasm, from the CUDA toolkit: put it on the PATH, or set CUDA_HOME");
  }
  options.insert(options.begin(), tool);
  options.emplace_back("/proc/self/fd/0");
  // It gets no environment: the program's own may preload this library.
  return run_child({.command = std::move(options), .input = cubin}).text;
}

}  // namespace warpstop::symbols
