#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "instrumentation/cubin/cubin.h"
#include "instrumentation/sass/architecture.h"
#include "instrumentation/sass/instruction.h"

namespace warpstop::rewrite {

/// Where the things that a kernel refers to are. A shadow owns none of them, so it can be replaced at any stop.
struct Bindings {
  /// A variable or function of the original module. Throws Refusal if it cannot be found.
  std::function<uint64_t(const cubin::Symbol&)> address_of;
  /// The generic address of the original's constant bank 3.
  uint64_t constant_window = 0;
  /// The generic address of a copy of the parameters, which unlike the driver's stays put from launch to launch.
  uint64_t parameter_window = 0;
  /// For a cooperative launch: where its blocks meet. The driver's own place is new for each launch.
  std::optional<uint64_t> grid_workspace;
};

/// A kernel and every function that it can reach, linked into one run of code that starts with the kernel.
/// Return addresses are offsets into that run, and all other addresses are the original module's.
struct LinkedKernel {
  struct Bank {
    uint32_t section = 0;  ///< of the original; 0 if it has none
    Bytes data;
    std::vector<cubin::Relocation> imports;
  };
  /// A function that a pointer can lead to.
  struct PointerTarget {
    uint64_t address = 0;
    uint32_t offset = 0;
  };

  std::shared_ptr<const cubin::Cubin> cubin;
  cubin::Kernel kernel;
  const sass::Architecture* architecture = nullptr;
  uint64_t constant_window = 0;

  std::vector<sass::Instruction> code;
  std::map<uint32_t, cubin::CodeAddress> layout;  ///< each section, by where it starts
  std::map<unsigned, Bank> banks;

  std::map<uint32_t, uint32_t> internal_calls;         ///< absolute calls, and where each goes
  std::map<uint32_t, cubin::Relocation> import_calls;  ///< absolute calls to the driver's functions, such as vprintf
  std::vector<PointerTarget> pointer_targets;
  std::map<uint32_t, std::vector<uint32_t>> jump_tables;  ///< each indirect branch, and its targets

  uint32_t size() const { return static_cast<uint32_t>(code.size()) * sass::kInstructionSize; }
  sass::Instruction at(uint32_t offset) const { return code.at(offset / sass::kInstructionSize); }
  /// The code from the start up to and including an instruction.
  std::span<const sass::Instruction> through(uint32_t offset) const {
    return std::span(code).first(offset / sass::kInstructionSize + 1);
  }
  std::optional<uint32_t> offset_of(cubin::CodeAddress address) const;
  cubin::CodeAddress address_at(uint32_t offset) const;
  /// Names an offset for messages, as function+0xOFFSET.
  std::string describe(uint32_t offset) const;
};

/// Throws Refusal if the kernel refers to something in a way that a shadow cannot.
LinkedKernel link(std::shared_ptr<const cubin::Cubin> cubin, std::string_view kernel, const Bindings& bindings);

}  // namespace warpstop::rewrite
