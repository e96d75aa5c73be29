#include "tools/cli/launchers/cubin_file.h"

#include <string>
#include <string_view>

#include "support/error.h"
#include "support/files.h"

namespace warpstop::cli {
namespace {

/// What a file is if it is a known kind other than a cubin, and the next step; else empty.
std::string other_kind(const std::filesystem::path& path, std::string_view contents) {
  constexpr std::string_view kElfMagic = "\177ELF", kFatbinMagic = "\x50\xed\x55\xba", kSnapshotMagic = "WARPSNAP";
  const auto holds = [&](std::string_view text) { return contents.find(text) != std::string_view::npos; };
  if (contents.starts_with(kElfMagic)) return "";
  if (contents.empty()) return "empty";
  if (contents.starts_with(kSnapshotMagic)) return fmt::format("a snapshot. Use `warpstop open {}`", path.string());
  if (contents.starts_with(kFatbinMagic)) {
    return fmt::format("a fat binary. Extract its cubins with `cuobjdump -xelf all {}`", path.string());
  }
  if (holds("\n.target ") && holds(".version ")) {
    return fmt::format("PTX. Assemble it with `nvcc -cubin -arch=sm_90 {}`, or for your own GPU", path.string());
  }
  if (path.extension() == ".cu" || holds("__global__")) {
    return fmt::format("CUDA source. Compile it with `nvcc -cubin -G -arch=sm_90 {}`, or for your own GPU",
                       path.string());
  }
  return "";
}

}  // namespace

std::shared_ptr<const cubin::Cubin> read_cubin_file(const std::filesystem::path& path) {
  if (std::error_code ignored; is_character_file(path, ignored)) {
    throw Error("{} is not a cubin: it is a device", path.string());
  }
  Bytes image = read_file(path);
  const std::string kind = other_kind(path, {reinterpret_cast<const char*>(image.data()), image.size()});
  if (!kind.empty()) throw Error("{} is not a cubin: it is {}", path.string(), kind);
  try {
    return cubin::Cubin::parse(std::move(image));
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

}  // namespace warpstop::cli
