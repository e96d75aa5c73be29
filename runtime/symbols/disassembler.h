#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "instrumentation/cubin/cubin.h"

namespace warpstop::symbols {

/// What nvdisasm prints for a cubin, its complaints included. Throws an Error if it cannot be found or started.
/// It is safe inside a user's process: the child gets none of its environment, files or signal settings.
std::string run_nvdisasm(ByteView cubin, std::vector<std::string> options);

struct DisassembledInstruction {
  cubin::CodeAddress address;
  std::string text;  ///< `@P0 IADD3 R2, R3, 0x1, RZ`

  /// The registers and predicates that it names, each once and in order: `P0`, `R2`, `R3`. `R2.64` names R3 too.
  std::vector<std::string> registers() const;
};

/// Turns SASS into text by running nvdisasm, once for each section that is asked for.
class Disassembler {
 public:
  /// The instructions of a code section: the one at offset N is at N / 16.
  /// Throws an Error if nvdisasm is missing or refuses the cubin.
  const std::vector<DisassembledInstruction>& section(const std::shared_ptr<const cubin::Cubin>& cubin, uint32_t index);

 private:
  using Sections = std::map<uint32_t, std::vector<DisassembledInstruction>>;
  std::map<std::weak_ptr<const cubin::Cubin>, Sections, std::owner_less<>> cache_;
};

}  // namespace warpstop::symbols
