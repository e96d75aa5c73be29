#include "tools/cli/findings/library_bugs.h"

#include <array>

namespace warpstop::cli {
namespace {

/// Each must be something that no argument of the launch can cause, or it would hide the user's own bugs.
struct LibraryBug {
  BugKind kind;
  std::string_view space, kernel_start, text;
};

constexpr std::array kLibraryBugs{
    LibraryBug{
        BugKind::kRace, "shared", "at::native::(anonymous namespace)::embedding_backward_feature_kernel<",
        "PyTorch's embedding_backward_feature_kernel has a race in shared memory when it gets more than 1,024 "
        "indices. On rare occasions that gives a wrong gradient: https://github.com/pytorch/pytorch/pull/187687"},
};

}  // namespace

api::Text library_bug_text(const Bug& bug) {
  if (!bug.caught || bug.kernels.empty()) return std::nullopt;
  for (const LibraryBug& known : kLibraryBugs) {
    if (bug.kind == known.kind && bug.caught->space == known.space &&
        bug.kernels.front().name.starts_with(known.kernel_start))
      return std::string(known.text);
  }
  return std::nullopt;
}

}  // namespace warpstop::cli
