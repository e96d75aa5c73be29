#include "runtime/symbols/sources.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/symbols/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::symbols {
namespace {

namespace fs = std::filesystem;

fs::path substituted(const std::string& path, const std::vector<Sources::Substitution>& rules) {
  for (const auto& [from, to] : rules) {
    const fs::path rest = fs::path(path).lexically_relative(fs::path(from).lexically_normal());
    if (!rest.empty() && *rest.begin() != "..") return (to / rest).lexically_normal();
  }
  return path;
}

/// CuPy compiles a kernel from a temporary file, named after the cubin in its cache. It can keep a copy beside that.
std::optional<fs::path> copy_in_cupy_cache(const fs::path& recorded) {
  if (!recorded.native().ends_with(".cubin.cu")) return std::nullopt;
  const char *cache = std::getenv("CUPY_CACHE_DIR"), *home = std::getenv("HOME");
  return (cache != nullptr ? cache : fs::path(home != nullptr ? home : "") / ".cupy/kernel_cache") /
         recorded.filename();
}

std::vector<std::string> printable_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (text = without_byte_order_mark(text); !text.empty();) lines.push_back(printable(take_line(text)));
  return lines;
}

}  // namespace

fs::path Sources::find(const SourceFile& file) const {
  const fs::path wanted = substituted(file.path, substitutions);
  std::vector<fs::path> candidates{wanted};
  std::vector<fs::path> roots = directories;
  roots.emplace_back(".");
  for (const fs::path& root : roots) {
    for (fs::path tail = wanted.relative_path(); !tail.empty() && tail != ".";) {
      candidates.push_back(root / tail);
      tail = tail.lexically_relative(*tail.begin());
    }
  }
  const std::optional<fs::path> cached = copy_in_cupy_cache(wanted);
  if (cached) candidates.push_back(*cached);
  // Only regular files: a cubin may name anything, and reading a pipe or a device would never end.
  for (const fs::path& candidate : candidates) {
    if (std::error_code ignored; fs::is_regular_file(candidate, ignored)) return tidy_path(candidate);
  }
  if (cached) {
    throw Error("CuPy did not keep this kernel's source. Delete {} and run again with CUPY_CACHE_SAVE_CUDA_SOURCE=1",
                printable(fs::path(*cached).replace_extension().string()));
  }
  throw Error(R"(cannot find {}; "directory DIR" or "set substitute-path FROM TO" says where it is now)",
              printable(wanted.string()));
}

std::shared_ptr<const SourceText> Sources::read(const SourceFile& file) {
  if (stored && !stored_texts_.contains(file.path)) {
    const std::optional<std::string> text = stored(file.path);
    const bool had_changed = std::ranges::count(stored_changed, file.path) > 0;
    stored_texts_[file.path] = text ? std::make_shared<const SourceText>(
                                          SourceText{file.path, printable_lines(*text), had_changed, had_changed})
                                    : nullptr;
  }
  if (stored && stored_texts_[file.path]) return stored_texts_[file.path];

  const fs::path path = find(file);
  struct stat status {};
  stat(path.c_str(), &status);
  const int64_t modified = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
  Cached& cached = cache_[file.path];
  if (cached.text && cached.text->path == path && cached.modified == modified && cached.built == file.modified) {
    return cached.text;
  }

  const Bytes data = read_file(path, kLargestFile);
  // A copy elsewhere has a time of its own, so only its size can tell.
  const bool newer = path == file.path && file.modified != 0 && status.st_mtim.tv_sec > file.modified;
  const bool resized = file.size != 0 && file.size != data.size();
  const std::string_view text(reinterpret_cast<const char*>(data.data()), data.size());
  cached = {modified, file.modified,
            std::make_shared<const SourceText>(SourceText{path, printable_lines(text), newer || resized, resized})};
  return cached.text;
}

std::optional<std::string> Sources::line(const SourceLine& line) {
  try {
    const std::shared_ptr<const SourceText> text = read(line.file);
    if (line.number - 1 < text->lines.size()) return text->lines[line.number - 1];
  } catch (const Error&) {
  }
  return std::nullopt;
}

}  // namespace warpstop::symbols
