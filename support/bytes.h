#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace warpstop {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;

template <typename T>
ByteView bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return std::as_bytes(std::span(&value, 1));
}

template <typename T>
std::span<std::byte> writable_bytes_of(T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return std::as_writable_bytes(std::span(&value, 1));
}

inline void append(Bytes& to, ByteView more) { to.insert(to.end(), more.begin(), more.end()); }

constexpr uint64_t divide_up(uint64_t value, uint64_t step) { return (value + step - 1) / step; }
constexpr uint64_t round_up(uint64_t value, uint64_t step) { return divide_up(value, step) * step; }

/// The one cursor for parsing little-endian binary data. Reading past the end throws an Error that names `what`.
class ByteReader {
 public:
  ByteReader(ByteView data, const char* what) : data_(data), what_(what) {}

  template <typename T>
  T read() {
    static_assert(std::is_trivially_copyable_v<T>);
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  ByteView take(uint64_t size);
  std::string_view string();  ///< up to a NUL, which is consumed
  uint64_t uleb();
  int64_t sleb();

  ByteReader& seek(uint64_t position);
  size_t position() const { return position_; }
  size_t remaining() const { return data_.size() - position_; }
  bool at_end() const { return remaining() == 0; }

 private:
  ByteView data_;
  const char* what_;
  size_t position_ = 0;
};

}  // namespace warpstop
