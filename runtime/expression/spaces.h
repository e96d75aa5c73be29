#pragma once

#include <unordered_map>

#include "runtime/device/device.h"
#include "runtime/expression/value.h"
#include "runtime/state/stop.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::expression {

/// "@shared"
std::string_view space_name(Space space);

/// Every memory space of a stopped launch, as its threads see them. A bad address is an Error, and harms nothing.
class Spaces {
 public:
  Spaces() = default;  ///< with no stop: every access is an Error
  /// `symbols` are needed only to write a kernel's parameters.
  Spaces(state::Stop& stop, device::Memory& memory, device::Module& module, const symbols::Symbols* symbols = nullptr)
      : symbols_(symbols), stop_(&stop), memory_(&memory), module_(&module) {}

  state::Stop& stop() const;
  uint64_t window(Space space) const;

  void read(ThreadId thread, Space space, uint64_t address, std::span<std::byte> to);
  void write(ThreadId thread, Space space, uint64_t address, ByteView from);

 private:
  /// A `__constant__` variable's place in its bank, and in global memory.
  struct Constant {
    device::Range in_bank;
    std::string_view symbol;
    std::optional<device::Address> address;
  };

  /// The space that a generic address is in, and the address there.
  std::pair<Space, uint64_t> resolve(Space space, uint64_t address);
  std::span<std::byte> parameters(uint64_t address, uint64_t size);
  std::vector<Constant>& constants();
  /// Calls `visit(global address, offset in the range, size)` for each variable's part of a range of the bank.
  template <typename Visit>
  void visit_constants(device::Range range, const Visit& visit);
  void read_global(uint64_t address, std::span<std::byte> to);

  const symbols::Symbols* symbols_ = nullptr;
  state::Stop* stop_ = nullptr;
  device::Memory* memory_ = nullptr;
  device::Module* module_ = nullptr;
  std::optional<uint32_t> parameter_base_;
  std::optional<std::vector<Constant>> constants_;
  uint64_t constant_size_ = 0;
  /// Each copy from a GPU takes microseconds, and the threads of a grid mostly read next to each other.
  std::unordered_map<uint64_t, Bytes> pages_;
  std::map<std::pair<uint64_t, size_t>, Bytes> scraps_;  ///< reads from pages that are only partly allocated
};

}  // namespace warpstop::expression
