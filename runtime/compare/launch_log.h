#pragma once

// A file that holds the inputs and outputs of a program's launches. It lasts for one `warpstop compare`, so its layout
// is nobody else's concern.

#include <filesystem>
#include <map>

#include "runtime/compare/buffers.h"

namespace warpstop::compare {

/// Some bytes in the log.
struct Blob {
  uint64_t offset = 0, size = 0, hash = 0;

  bool same_as(const Blob& other) const { return size == other.size && hash == other.hash; }
};

/// Pointers in it have been replaced by something that does not depend on where memory was allocated.
struct LoggedBuffer {
  std::string name, element;
  Blob before, after;
};

struct LoggedLaunch {
  std::string kernel;
  LaunchShape shape;
  std::vector<Bytes> scalars;  ///< for each parameter; empty for a pointer, and for a struct, which has padding
  std::vector<LoggedBuffer> buffers;
  std::string fault;    ///< if the kernel faulted
  std::string failure;  ///< why this launch, and all after it, could not be logged
};

class LaunchLog {
 public:
  static constexpr uint64_t kMostBytes = uint64_t{16} << 30;

  /// The file must exist. Several processes may add to one. Throws an Error if it cannot be opened.
  explicit LaunchLog(const std::filesystem::path& path);
  ~LaunchLog();
  LaunchLog(const LaunchLog&) = delete;
  LaunchLog& operator=(const LaunchLog&) = delete;

  /// Runs a launch's original code, and logs it. False if logging has failed before, and nothing has run.
  bool run(const device::Launch& launch, const symbols::Symbols& symbols);

  std::vector<LoggedLaunch> launches() const;
  Bytes read(const Blob& blob) const;

 private:
  enum class Entry : uint64_t { kBlob, kLaunch };

  uint64_t add(Entry kind, ByteView payload);
  Blob add_once(ByteView contents);

  int file_;
  bool failed_ = false;
  std::map<std::pair<uint64_t, uint64_t>, Blob> known_;  ///< by hash and size: most inputs are earlier outputs
};

}  // namespace warpstop::compare
