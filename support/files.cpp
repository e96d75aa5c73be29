#include "support/files.h"

#include <array>
#include <cerrno>
#include <fstream>

#include "support/error.h"

namespace warpstop {

Bytes read_file(const std::filesystem::path& path, uint64_t size_limit) {
  std::ifstream file(path, std::ios::binary);
  Bytes data;
  std::array<char, 16384> chunk{};
  while (file.read(chunk.data(), chunk.size()) || file.gcount() > 0) {
    append(data, std::as_bytes(std::span(chunk.data(), file.gcount())));
    if (data.size() > size_limit) throw Error("{} is larger than the limit of {} bytes", path.string(), size_limit);
  }
  if (!file.eof()) throw Error("cannot read {}: {}", path.string(), std::strerror(errno));
  return data;
}

void write_file(const std::filesystem::path& path, ByteView data) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(data.data()), static_cast<std::streamsize>(data.size()));
  file.close();
  if (!file) throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
}

}  // namespace warpstop
