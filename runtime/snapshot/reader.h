#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "runtime/snapshot/manifest.h"
#include "runtime/state/stop.h"

namespace warpstop::snapshot {

/// An open snapshot. Code and threads are read and checked at once; device memory and source text when asked for.
/// Every member throws an Error that names the file and says what is wrong with it.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path);
  /// The bytes must outlive the reader.
  explicit Reader(ByteView file);
  ~Reader();

  const Manifest& manifest() const { return manifest_; }
  const state::Stop& stop() const { return stop_; }

  /// The memory of the chunk that starts there, in a region that was not left out. From any thread.
  Bytes chunk(uint64_t address) const;
  /// None unless Manifest::sources has the path.
  std::optional<std::string> source(const std::string& path) const;

 private:
  struct Parts;
  void load();

  std::string error_lead_;
  std::unique_ptr<Parts> parts_;
  Manifest manifest_;
  state::Stop stop_;
};

/// Reads all of a snapshot, for its errors.
void check(ByteView file);

}  // namespace warpstop::snapshot
