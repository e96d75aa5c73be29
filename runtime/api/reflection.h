// The API's types list their own members and enumerators, from which the protocol derives their JSON and its schema.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

/// Lists a struct's members, inherited ones too. A trailing underscore is no part of a member's name.
#define WARPSTOP_MEMBERS(...)                                \
  static constexpr std::string_view kMembers = #__VA_ARGS__; \
  auto members() { return std::tie(__VA_ARGS__); }           \
  auto members() const { return std::tie(__VA_ARGS__); }

#define WARPSTOP_EVENT(name, ...)                 \
  static constexpr std::string_view kName = name; \
  WARPSTOP_MEMBERS(__VA_ARGS__)

#define WARPSTOP_REQUEST(name, ResultType, ...) \
  using Result = ResultType;                    \
  WARPSTOP_EVENT(name, __VA_ARGS__)

/// Defines a struct that holds one list. The protocol's data is always an object, so that members can be added.
#define WARPSTOP_LIST(Name, Item, member) \
  struct Name {                           \
    std::vector<Item> member;             \
    WARPSTOP_MEMBERS(member)              \
  }

/// Defines an enum whose values have names: with the separator '-', kThreadExited is "thread-exited".
#define WARPSTOP_ENUM(Enum, separator, ...)                                                   \
  enum class Enum : uint8_t { __VA_ARGS__ };                                                  \
  inline const std::vector<std::string>& names_of(Enum) {                                     \
    static const auto& names = *new auto(::warpstop::api::names_in(#__VA_ARGS__, separator)); \
    return names;                                                                             \
  }

namespace warpstop::api {

/// The names in one of those lists. With a separator, they are those of enumerators.
std::vector<std::string> names_in(std::string_view list, char separator = 0);

template <typename Enum>
const std::string& name_of(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

template <typename Enum>
std::optional<Enum> named(std::string_view name) {
  for (size_t value = 0; value < names_of(Enum()).size(); ++value) {
    if (names_of(Enum())[value] == name) return static_cast<Enum>(value);
  }
  return std::nullopt;
}

/// A bool that the protocol leaves out while it is false.
struct Flag {
  Flag(bool is_on = false) : on(is_on) {}
  operator bool() const { return on; }
  bool on;
};

/// An address, which the protocol writes as hexadecimal text, since many JSON readers round large numbers.
struct Hex {
  uint64_t value = 0;
};

/// A text that the protocol leaves out if there is none.
using Text = std::optional<std::string>;

inline Text unless_empty(std::string text) { return text.empty() ? Text() : std::move(text); }

}  // namespace warpstop::api
