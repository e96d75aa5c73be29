#include "support/sizes.h"

#include <strings.h>

#include <cmath>

#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop {
namespace {

constexpr std::string_view kSizePrefixes = "KMGT";

}  // namespace

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} byte{}", bytes, bytes == 1 ? "" : "s");
  size_t prefix = 0;
  double value = static_cast<double>(bytes) / 1024;
  for (; value >= 1024 && prefix + 1 < kSizePrefixes.size(); ++prefix) value /= 1024;
  return fmt::format("{:g} {}iB", std::round(10 * value) / 10, kSizePrefixes[prefix]);
}

uint64_t parse_size(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  const std::string unit(trim(text.substr(digits.size())));
  for (size_t power = 0; power <= kSizePrefixes.size() && !digits.empty(); ++power) {
    const std::string prefix = power == 0 ? "" : std::string(1, kSizePrefixes[power - 1]);
    for (const char* suffix : {"", "B", "iB"}) {
      if (strcasecmp(unit.c_str(), (prefix + suffix).c_str()) != 0) continue;
      return parse_number(digits, "The size", UINT64_MAX >> 10 * power) << 10 * power;
    }
  }
  throw Error("\"{}\" is not a size, such as 4096, 64M or 2G.", printable(text));
}

}  // namespace warpstop
