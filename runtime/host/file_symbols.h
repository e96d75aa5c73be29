#pragma once

#include "runtime/host/loaded_objects.h"
#include "support/bytes.h"

namespace warpstop::host {

/// The symbols of a library's file, local ones too. It throws an Error if the file cannot be read.
class FileSymbols {
 public:
  explicit FileSymbols(const LoadedObject& library);

  /// The first whose name begins so, and is not that of a part which the compiler has split off.
  std::optional<AddressRange> find(std::string_view start) const;

 private:
  ByteReader reader() const { return {file_, "an allocator's library"}; }

  Bytes file_;
  uint64_t base_, names_ = 0;
  ByteView entries_;
};

}  // namespace warpstop::host
