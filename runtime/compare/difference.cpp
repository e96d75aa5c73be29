#include "runtime/compare/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/expression/term.h"

namespace warpstop::compare {
namespace {

using Kind = Element::Kind;

constexpr Element kSingle{Kind::kFloat, 4}, kDouble{Kind::kFloat, 8};

uint64_t bits_at(ByteView values, Element element, uint64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, values.data() + index * element.size, element.size);
  return bits;
}

double float_value(Element element, uint64_t bits) {
  if (element.kind == Kind::kBfloat16) return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  if (element.size == 2) return expression::half_value(bits);
  return element.size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

std::string value_text(Element element, uint64_t bits) {
  if (element == kDouble) return fmt::format("{}", float_value(element, bits));
  if (element.is_floating()) return fmt::format("{}", static_cast<float>(float_value(element, bits)));
  if (element.kind == Kind::kUnsigned) return std::to_string(bits);
  return std::to_string(expression::sign_extended(bits, 8 * element.size));
}

std::optional<uint64_t> ulps_between(Element element, uint64_t a, uint64_t b) {
  if (!element.is_floating() || std::isnan(float_value(element, a)) || std::isnan(float_value(element, b))) return {};
  const uint64_t sign = uint64_t{1} << (8 * element.size - 1);
  if ((a & sign) != (b & sign)) return (a & ~sign) + (b & ~sign);
  return std::max(a, b) - std::min(a, b);
}

/// The distance from 1 to the next number, and how many such steps rounding errors may add up to.
std::pair<double, double> precision(Element element) {
  if (element.kind == Kind::kBfloat16) return {0x1p-7, 4};
  if (element.size == 2) return {0x1p-10, 8};
  return element.size == 4 ? std::pair(0x1p-23, 1024.0) : std::pair(0x1p-52, 65536.0);
}

double root_mean_square(Element element, ByteView values) {
  double sum = 0;
  const uint64_t count = values.size() / element.size;
  for (uint64_t index = 0; index < count; ++index) {
    const double value = float_value(element, bits_at(values, element, index));
    if (std::isfinite(value * value)) sum += value * value / static_cast<double>(count);
  }
  return std::sqrt(sum);
}

/// Integers, and halves of doubles, seldom look like floats of an everyday size.
bool looks_like(Element element, ByteView first, ByteView second) {
  constexpr uint64_t kSample = 1024;
  uint64_t seen = 0, plausible = 0;
  for (uint64_t index = 0; index < first.size() / element.size && seen < kSample; ++index) {
    const uint64_t a = bits_at(first, element, index), b = bits_at(second, element, index);
    for (const uint64_t bits : {a, b}) {
      if (a == b || bits == 0) continue;
      const double value = std::abs(float_value(element, bits));
      ++seen;
      plausible += value > 0x1p-40 && value < 0x1p40 ? 1 : 0;
    }
  }
  return seen > 0 && 10 * plausible >= 9 * seen;
}

Element guess_element(ByteView first, ByteView second) {
  if (first.size() % 4 != 0) return {Kind::kUnsigned, 1};
  if (looks_like(kSingle, first, second)) return kSingle;
  return first.size() % 8 == 0 && looks_like(kDouble, first, second) ? kDouble : Element{Kind::kSigned, 4};
}

}  // namespace

std::string Element::name() const {
  constexpr std::string_view kLetters[] = {"", "i", "u", "f", "bf"};
  return kind == Kind::kUnknown ? "" : fmt::format("{}{}", kLetters[static_cast<size_t>(kind)], 8 * size);
}

Element Element::named(std::string_view name) {
  for (const Kind kind : {Kind::kSigned, Kind::kUnsigned, Kind::kFloat, Kind::kBfloat16}) {
    for (const uint32_t size : {1, 2, 4, 8}) {
      if (Element{kind, size}.name() == name) return {kind, size};
    }
  }
  return {};
}

double magnitude(Element element, ByteView values) {
  double largest = 0;
  for (uint64_t index = 0; element.is_floating() && index < values.size() / element.size; ++index) {
    const double value = std::abs(float_value(element, bits_at(values, element, index)));
    if (std::isfinite(value)) largest = std::max(largest, value);
  }
  return largest;
}

std::optional<Difference> difference(std::string buffer, Element element, ByteView first, ByteView second,
                                     double operands) {
  first = first.first(std::min(first.size(), second.size()));
  if (first.empty() || std::memcmp(first.data(), second.data(), first.size()) == 0) return std::nullopt;
  const bool guessed = element.kind == Kind::kUnknown || first.size() % element.size != 0;
  if (guessed) element = guess_element(first, second);

  const auto [step, steps] = precision(element);
  const double typical = element.is_floating() ? root_mean_square(element, first) : 0;
  const auto is_close = [&, step = step, steps = steps](uint64_t a, uint64_t b) {
    if (!element.is_floating()) return false;
    const double x = float_value(element, a), y = float_value(element, b);
    const double allowed = std::max(steps * std::max({std::abs(x), std::abs(y), typical}), 2 * operands);
    return (std::isnan(x) && std::isnan(y)) || (std::isfinite(x - y) && std::abs(x - y) <= step * allowed);
  };

  Difference found{{std::move(buffer), element.name(), 0, 0, first.size() / element.size, {}, true, {}, guessed},
                   element};
  for (uint64_t index = 0; index < found.elements; ++index) {
    const uint64_t a = bits_at(first, element, index), b = bits_at(second, element, index);
    if (a == b) continue;
    const bool first_gross = found.last_bits && !is_close(a, b);
    if (found.differing++ == 0 || first_gross) found.index = index;
    found.last_bits &= !first_gross;
  }
  const uint64_t a = bits_at(first, element, found.index), b = bits_at(second, element, found.index);
  found.values = {value_text(element, a), value_text(element, b)};
  found.ulps = ulps_between(element, a, b);
  return found;
}

}  // namespace warpstop::compare
