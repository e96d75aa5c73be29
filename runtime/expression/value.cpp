#include "runtime/expression/value.h"

#include <algorithm>

namespace warpstop::expression {

uint64_t Value::bits() const {
  uint64_t result = 0;
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof result), writable_bytes_of(result).begin());
  return result;
}

Value Value::of_bits(symbols::TypeRef type, uint64_t bits) {
  const ByteView low = bytes_of(bits).first(std::min<uint64_t>(type->size, sizeof bits));
  return {std::move(type), Bytes(low.begin(), low.end())};
}

}  // namespace warpstop::expression
