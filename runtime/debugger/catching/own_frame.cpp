#include "runtime/debugger/catching/own_frame.h"

#include <algorithm>
#include <array>

namespace warpstop::debugger {

// The toolkit's headers lie where nvcc finds them from its own folder, and its math functions have no lines.
bool is_cudas_own(const symbols::SourceFrame& frame) {
  if (!frame.line) return true;
  const std::string& path = frame.line->file.path;
  return std::ranges::any_of(std::array{"/bin/../", "-linux/include/", "/cuda/include/"},
                             [&](const char* part) { return path.find(part) != path.npos; });
}

std::pair<size_t, symbols::Frame> programs_frame(Target& target, ThreadId thread) {
  constexpr size_t kDeepestLibrary = 32;
  std::vector<symbols::Frame> frames = symbols::unwind(target.symbols(), target.stop(), thread, kDeepestLibrary).frames;
  const auto own = std::ranges::find_if_not(frames, is_cudas_own, &symbols::Frame::source);
  const size_t level = own == frames.end() ? 0 : own - frames.begin();
  return {level, std::move(frames[level])};
}

}  // namespace warpstop::debugger
