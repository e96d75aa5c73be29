#pragma once

// The outer layer of a snapshot file: tagged sections, each a zstd frame with a checksum, and an index of them.
// README.md has the layout.

#include <array>
#include <deque>
#include <filesystem>
#include <functional>
#include <future>
#include <string>

#include "support/bytes.h"

namespace warpstop::snapshot {

/// Changes only when an older release would misread a file. New sections and fields need no new version.
constexpr uint32_t kFormatVersion = 1;

using Tag = std::array<char, 4>;

/// An entry of the index, as it is stored.
struct Section {
  static constexpr uint32_t kRequired = 1;  ///< a release that does not know the tag must refuse the file
  static constexpr uint64_t kMostBytes = 1 << 30;

  Tag tag{};
  uint32_t flags = 0;
  uint64_t key = 0;  ///< tells sections with one tag apart
  uint64_t offset = 0, stored_size = 0, size = 0;
};
static_assert(sizeof(Section) == 40);

/// Writes a file that takes the place of `path` only in commit(). Every member throws an Error if writing fails.
class ContainerWriter {
 public:
  /// It follows symbolic links, and refuses to replace anything but a snapshot or an empty file.
  explicit ContainerWriter(const std::filesystem::path& path);
  /// Without a commit, it leaves nothing behind.
  ~ContainerWriter();
  ContainerWriter(const ContainerWriter&) = delete;
  ContainerWriter& operator=(const ContainerWriter&) = delete;

  /// A few sections at a time wait in memory, while other threads compress them.
  void add(Tag tag, uint64_t key, Bytes contents, uint32_t flags = 0);
  /// Gives the size of the file.
  uint64_t commit();

 private:
  void write_oldest();
  void write(ByteView data);
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::string temporary_;
  int file_ = -1;
  uint64_t size_ = 0;
  std::vector<Section> index_;
  std::deque<std::future<Bytes>> compressing_;  ///< for the last entries of the index
};

/// Reads the index at once, and a section when it is asked for. Every member throws an Error for a damaged file.
class ContainerReader {
 public:
  explicit ContainerReader(const std::filesystem::path& path);
  /// The bytes must outlive the reader.
  explicit ContainerReader(ByteView file);

  const std::vector<Section>& sections() const { return index_; }
  /// From any thread.
  Bytes read(const Section& section) const;

 private:
  void read_index();

  uint64_t size_ = 0;
  std::function<void(uint64_t offset, std::span<std::byte> to)> fetch_;
  std::vector<Section> index_;
};

}  // namespace warpstop::snapshot
