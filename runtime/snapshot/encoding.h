#pragma once

// How values are laid out inside a section. Structs are stored as tables: a count of rows, then a named column for
// each field. records.h lists the fields.

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <tuple>

#include "support/bytes.h"
#include "support/error.h"
#include "support/words.h"

namespace warpstop::snapshot {

template <typename T>
struct Record;

/// Declares a struct's fields. It must name them all, in order.
#define WARPSTOP_RECORD(Type, ...)                           \
  template <>                                                \
  struct Record<Type> {                                      \
    static constexpr std::string_view kNames = #__VA_ARGS__; \
    static auto fields(auto& record) {                       \
      auto& [__VA_ARGS__] = record;                          \
      return std::tie(__VA_ARGS__);                          \
    }                                                        \
  }

template <typename T>
concept IsRecord = requires {
  Record<T>::kNames;
};

/// Types whose bytes in memory are their bytes in the file. Any bytes are a value of them, which is not so for bool.
template <typename T>
inline constexpr bool kStoredAsIs = (std::is_integral_v<T> || std::is_enum_v<T>)&&!std::is_same_v<T, bool>;

/// Fields that tables leave out.
template <typename T>
inline constexpr bool kHasOwnSections = false;

/// Calls `visit(name, field)` for each stored field, where `field(row)` gives that member of a row.
template <IsRecord T, typename Visit>
void for_each_field(const Visit& visit) {
  using Fields = decltype(Record<T>::fields(std::declval<T&>()));
  std::string_view names = Record<T>::kNames;
  const auto one = [&]<size_t kIndex>(std::integral_constant<size_t, kIndex>) {
    const std::string_view word = take_word(names);
    if constexpr (!kHasOwnSections<std::remove_reference_t<std::tuple_element_t<kIndex, Fields>>>) {
      visit(
          word.substr(0, word.find(',')), [](auto& row) -> auto& { return std::get<kIndex>(Record<T>::fields(row)); });
    }
  };
  [&]<size_t... kIndexes>(std::index_sequence<kIndexes...>) { (one(std::integral_constant<size_t, kIndexes>()), ...); }
  (std::make_index_sequence<std::tuple_size_v<Fields>>());
}

class Encoder {
 public:
  template <typename T>
  static Bytes encode(const T& value) {
    Encoder encoder;
    encoder.put(value);
    return std::move(encoder.bytes_);
  }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (IsRecord<T>) {
      put_table(std::span(&value, 1));
    } else {
      static_assert(kStoredAsIs<T> || std::is_same_v<T, bool>, "list this type in records.h");
      append(bytes_, bytes_of(value));
    }
  }
  template <typename T, size_t kCount>
  void put(const std::array<T, kCount>& values) {
    for (const T& value : values) put(value);
  }
  template <typename Key, typename T>
  void put(const std::map<Key, T>& values) {
    put(uint64_t{values.size()});
    for (const auto& [key, value] : values) {
      put(key);
      put(value);
    }
  }
  void put(const std::string& text) { put_list(std::span(text)); }
  template <typename T>
  void put(const std::vector<T>& values) {
    put_list(std::span(values));
  }
  void put(const std::vector<bool>& bits) {
    put(uint64_t{bits.size()});
    Bytes packed(divide_up(bits.size(), 8));
    for (size_t i = 0; i < bits.size(); ++i) packed[i / 8] |= std::byte{bits[i]} << i % 8;
    append(bytes_, packed);
  }

  template <typename T>
  void put_list(std::span<const T> values) {
    if constexpr (IsRecord<T>) {
      put_table(values);
    } else if constexpr (kStoredAsIs<T>) {
      put(uint64_t{values.size()});
      append(bytes_, std::as_bytes(values));
    } else {
      put(uint64_t{values.size()});
      for (const T& value : values) put(value);
    }
  }

  template <typename T>
  void put_table(std::span<const T> rows) {
    put(uint64_t{rows.size()});
    for_each_field<T>([&](std::string_view name, const auto& field) {
      Encoder column;
      for (const T& row : rows) column.put(field(row));
      put(std::string(name));
      put(column.bytes_);
    });
    put(std::string());
  }

  Bytes bytes_;
};

/// Every count is checked against the bytes that are left, before anything is allocated for it.
class Decoder {
 public:
  template <typename T>
  static T decode(ByteView bytes) {
    T value;
    Decoder(bytes).get(value);
    return value;
  }

 private:
  static constexpr uint64_t kMostRows = 1 << 22;

  explicit Decoder(ByteView bytes) : reader_(bytes, "snapshot section") {}

  uint64_t count(uint64_t least_size, uint64_t most = UINT64_MAX) {
    const auto given = reader_.read<uint64_t>();
    if (given > most || given > reader_.remaining() / least_size) throw Error("a list cannot have {} entries", given);
    return given;
  }

  template <typename T>
  void get(T& value) {
    if constexpr (IsRecord<T>) {
      if (count(1) != 1) throw Error("a record is not one row");
      get_columns(std::span(&value, 1));
    } else {
      value = reader_.read<T>();
    }
  }
  void get(bool& value) { value = reader_.read<uint8_t>() != 0; }
  template <typename T, size_t kCount>
  void get(std::array<T, kCount>& values) {
    for (T& value : values) get(value);
  }
  template <typename Key, typename T>
  void get(std::map<Key, T>& values) {
    for (uint64_t left = count(1, kMostRows); left > 0; --left) {
      Key key{};
      get(key);
      get(values[key]);
    }
  }
  void get(std::string& text) { get_as_is(text); }
  template <typename T>
  void get(std::vector<T>& values) {
    if constexpr (kStoredAsIs<T>) {
      get_as_is(values);
    } else if constexpr (IsRecord<T>) {
      values.resize(count(1, kMostRows));
      get_columns(std::span(values));
    } else {
      values.resize(count(1, kMostRows));
      for (T& value : values) get(value);
    }
  }
  void get(std::vector<bool>& bits) {
    const auto size = reader_.read<uint64_t>();
    const ByteView packed = reader_.take(size / 8 + (size % 8 != 0 ? 1 : 0));
    bits.resize(size);
    for (size_t i = 0; i < size; ++i) bits[i] = (std::to_integer<unsigned>(packed[i / 8]) >> i % 8 & 1) != 0;
  }

  template <typename List>
  void get_as_is(List& values) {
    values.resize(count(sizeof(typename List::value_type)));
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
    std::ranges::copy(reader_.take(bytes.size()), bytes.begin());
  }

  template <typename T>
  void get_columns(std::span<T> rows) {
    std::string stored;
    for (get(stored); !stored.empty(); get(stored)) {
      Decoder column(reader_.take(count(1)));
      for_each_field<T>([&](std::string_view name, const auto& field) {
        if (name != stored) return;
        for (T& row : rows) column.get(field(row));
      });
    }
  }

  ByteReader reader_;
};

}  // namespace warpstop::snapshot
