#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "runtime/expression/syntax.h"
#include "runtime/symbols/type.h"
#include "support/bytes.h"

namespace warpstop::expression {

constexpr uint64_t kLargestValue = 16 << 20;  ///< in bytes

/// What an expression came to. It is a copy: it outlives its stop, and does not follow later changes.
struct Value {
  symbols::TypeRef type;
  Bytes bytes;              ///< as many as the type has, unless it is unavailable
  std::string unavailable;  ///< why the value is not known; empty if it is
  /// For a pointer, the space that its address is in.
  Space space = Space::kGeneric;
  std::string label;         ///< for `$pc`: the function and offset
  bool is_register = false;  ///< its bits have no type of their own, so `/f` shows them as a float

  /// The first eight bytes, zero-extended.
  uint64_t bits() const {
    uint64_t result = 0;
    std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof result), writable_bytes_of(result).begin());
    return result;
  }

  static Value of_bits(symbols::TypeRef type, uint64_t bits) {
    const ByteView low = bytes_of(bits).first(std::min<uint64_t>(type->size, sizeof bits));
    return {std::move(type), Bytes(low.begin(), low.end())};
  }
};

/// What `$1` and `$name` stand for.
struct History {
  std::vector<Value> values;               ///< `$1` first
  std::map<std::string, Value> variables;  ///< by name, with the `$`
};

/// An expression needed a value that the compiler did not keep. The message is the reason.
class UnavailableValue : public Error {
 public:
  using Error::Error;
};

}  // namespace warpstop::expression
