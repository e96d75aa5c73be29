#include "support/bytes.h"

#include <algorithm>

#include "support/error.h"

namespace warpstop {

ByteView ByteReader::take(uint64_t size) {
  if (size > remaining()) {
    throw Error("malformed {}: {} bytes are needed at offset {}, and {} are left", what_, size, position_, remaining());
  }
  position_ += size;
  return data_.subspan(position_ - size, size);
}

std::string_view ByteReader::string() {
  const ByteView rest = data_.subspan(position_);
  const size_t length = std::ranges::find(rest, std::byte{0}) - rest.begin();
  return {reinterpret_cast<const char*>(take(length + 1).data()), length};
}

uint64_t ByteReader::uleb() {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = read<uint8_t>();
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw Error("malformed {}: a number at offset {} is too long", what_, position_);
}

int64_t ByteReader::sleb() {
  const size_t start = position_;
  const uint64_t value = uleb();
  const size_t unused = 64 - std::min<size_t>(64, 7 * (position_ - start));
  return static_cast<int64_t>(value << unused) >> unused;
}

ByteReader& ByteReader::seek(uint64_t position) {
  if (position > data_.size())
    throw Error("malformed {}: offset {} is past its {} bytes", what_, position, data_.size());
  position_ = position;
  return *this;
}

}  // namespace warpstop
