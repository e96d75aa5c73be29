#pragma once

#include <filesystem>

#include "runtime/commands/parse/script.h"
#include "tools/cli/findings/report.h"

namespace warpstop::cli {

/// The entries of the files that `--suppressions` names.
class SuppressionList {
 public:
  /// Throws an Error that names the file and the line if it cannot be used.
  void read(const std::filesystem::path& path) { add(commands::read_script(path)); }
  void add(const commands::Script& lines);

  /// `FILE:LINE` of the first entry that fits one of a finding's places or callers, or its kernel. Failing that,
  /// the text of a library's known bug.
  api::Text find(const Bug& bug);
  /// The entries that have fitted nothing, as they were written.
  std::vector<std::string> unused() const;

 private:
  struct Entry {
    std::vector<BugKind> kinds;
    api::Location place;
    std::string origin, text;
    bool used = false;
  };

  std::vector<Entry> entries_;
};

}  // namespace warpstop::cli
