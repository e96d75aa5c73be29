#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/symbols/source_line.h"

namespace warpstop::symbols {

struct SourceText {
  std::filesystem::path path;      ///< where it was found
  std::vector<std::string> lines;  ///< line N is at N - 1. They have no line ends, and are safe to print
  bool changed = false;            ///< since the kernel was compiled, so lines may not match the code
  bool resized = false;            ///< so it was not only touched
};

/// Finds and reads source files, which may have moved since they were compiled.
class Sources {
 public:
  static constexpr uint64_t kLargestFile = 64 << 20;

  struct Substitution {
    std::string from, to;
  };

  /// Searched in order, after the recorded path and before the working directory: for the whole of that path, then
  /// for ever fewer of its components.
  std::vector<std::filesystem::path> directories;
  /// The first whose `from` is leading components of a recorded path rewrites it.
  std::vector<Substitution> substitutions;

  /// Where a cubin that is run by itself was read from. Triton keeps what it knows of a kernel beside its cubin.
  std::filesystem::path cubin_folder;

  /// Gives the text of files that came with a snapshot, by recorded path. It is asked before the disk.
  std::function<std::optional<std::string>(const std::string& path)> stored;
  std::vector<std::string> stored_changed;  ///< those of them that had changed since they were compiled

  /// Called for a file whose variables are read though it is missing or has been edited, so that the assignments which
  /// the compiler did not record cannot be found.
  std::function<void(const SourceFile&)> on_unchecked_variables = [](const SourceFile&) {};

  /// Throws an Error that says how to point to the file. A file that changes on disk is read again.
  std::shared_ptr<const SourceText> read(const SourceFile& file);
  /// The text of one line; none if its file cannot be read or is too short.
  std::optional<std::string> line(const SourceLine& line);

 private:
  struct Cached {
    int64_t modified = 0;  ///< of the file that was read, in nanoseconds
    int64_t built = 0;     ///< the SourceFile::modified that it was compared with
    std::shared_ptr<const SourceText> text;
  };

  std::filesystem::path find(const SourceFile& file) const;

  std::map<std::string, Cached> cache_;
  std::map<std::string, std::shared_ptr<const SourceText>> stored_texts_;  ///< null for a file that is not stored
};

}  // namespace warpstop::symbols
