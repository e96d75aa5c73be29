#include "runtime/cuda/intercept/kept_image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "support/exceptions.h"

namespace warpstop::intercept {
namespace {

constexpr size_t kMostKeptInMemory = 256 << 10;

/// Empty if it fails. The mapping keeps the file, so the program is left with no descriptor that it does not know.
std::span<std::byte> mapped_copy_of(ByteView image) {
  rlimit file_size{};
  // Writing past this limit would send the program a signal.
  if (getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur < image.size()) return {};
  std::error_code ignored;
  const int file = open(std::filesystem::temp_directory_path(ignored).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (file < 0) return {};
  const OnLeaving close_file([&] { close(file); });
  if (write(file, image.data(), image.size()) != std::ssize(image)) return {};
  void* start = mmap(nullptr, image.size(), PROT_READ, MAP_SHARED, file, 0);
  return start == MAP_FAILED ? std::span<std::byte>() : std::span(static_cast<std::byte*>(start), image.size());
}

}  // namespace

KeptImage::KeptImage(ByteView image) {
  if (image.size() > kMostKeptInMemory) mapped_ = mapped_copy_of(image);
  if (mapped_.empty()) in_memory_.assign(image.begin(), image.end());
}

KeptImage::~KeptImage() {
  if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
}

bool KeptImage::contains(std::string_view text) const {
  const bool found = memmem(view().data(), view().size(), text.data(), text.size()) != nullptr;
  if (!mapped_.empty()) madvise(mapped_.data(), mapped_.size(), MADV_DONTNEED);
  return found;
}

}  // namespace warpstop::intercept
