#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <random>

#include "runtime/api/printf_format.h"

namespace warpstop::api {
namespace {

PrintfConversion conversion_of(const std::string& format) {
  return parse_printf('"' + format + "\", x").conversions.at(0);
}

std::string by_libc(const std::string& format, auto value) {
  std::array<char, 512> text{};
  std::snprintf(text.data(), text.size(), format.c_str(), value);
  return text.data();
}

}  // namespace

TEST_CASE("numbers are written as the C library writes them") {
  std::mt19937_64 random(1);
  std::vector<double> doubles{0.0, -0.0, 0.5, 1.5, 2.5, 0.125, -1.7e308, 5e-324, INFINITY, -INFINITY, NAN, -NAN};
  for (int i = 0; i < 300; ++i) {
    doubles.push_back(std::bit_cast<double>(random()));
    doubles.push_back(static_cast<double>(static_cast<int32_t>(random())) / 1024);
  }
  for (const std::string format : {"%f", "%.0f", "%.2f", "%.32f", "%.33f", "%+f", "%12.3f", "%g"}) {
    for (const double value : doubles) CHECK(format_double(conversion_of(format), value) == by_libc(format, value));
  }
  for (int i = 0; i < 300; ++i) {
    const auto value = static_cast<int64_t>(random()) >> (i % 64);
    CHECK(format_signed(conversion_of("%ld"), value) == by_libc("%ld", value));
    for (const std::string format : {"%d", "%i", "%hhd", "%.0d", "%.7d", "%-5d", "%u"})
      CHECK(format_signed(conversion_of(format), value) == by_libc(format, static_cast<int>(value)));
  }
}

}  // namespace warpstop::api
