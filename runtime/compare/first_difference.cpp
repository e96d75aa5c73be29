#include "runtime/compare/first_difference.h"

#include <algorithm>
#include <deque>

#include "support/text.h"

namespace warpstop::compare {
namespace {

/// One buffer in both builds.
struct BufferPair {
  const LoggedBuffer &first, &second;

  /// A build with debug information knows more.
  Element element() const { return Element::named(first.element.empty() ? second.element : first.element); }
  bool written() const { return !first.before.same_as(first.after) || !second.before.same_as(second.after); }
};

class PairJudge {
 public:
  PairJudge(const LaunchLog& first_log, const LaunchLog& second_log, const LoggedLaunch& first,
            const LoggedLaunch& second)
      : first_log_(first_log), second_log_(second_log), first_(first), second_(second) {
    for (const LoggedBuffer& buffer : first.buffers) {
      const auto other = std::ranges::find(second.buffers, buffer.name, &LoggedBuffer::name);
      if (other != second.buffers.end()) buffers_.push_back({buffer, *other});
    }
  }

  std::optional<FirstDifference> judge() {
    FirstDifference first_difference{.launch = first_, .faults = {first_.fault, second_.fault}};
    if (first_.fault.empty() && second_.fault.empty()) {
      for (const BufferPair& buffer : buffers_) compare_output(buffer, first_difference);
    }
    if (first_difference.outputs.empty() && first_.fault.empty() == second_.fault.empty()) return std::nullopt;
    std::ranges::stable_sort(first_difference.outputs, {}, &Difference::last_bits);
    first_difference.other_input = launch_difference();
    for (const BufferPair& buffer : buffers_) {
      if (std::optional<Difference> input = buffer.written() ? std::nullopt : input_difference(buffer)) {
        first_difference.input = std::move(input);
        first_difference.input_is_overwritten = false;
        break;
      }
    }
    return first_difference;
  }

 private:
  std::optional<Difference> input_difference(const BufferPair& buffer) const {
    if (buffer.first.before.same_as(buffer.second.before)) return std::nullopt;
    return difference(buffer.first.name, buffer.element(), first_log_.read(buffer.first.before),
                      second_log_.read(buffer.second.before));
  }

  /// A buffer for results may start as anything, so only what a launch has changed counts.
  void compare_output(const BufferPair& buffer, FirstDifference& first_difference) {
    if (!buffer.written() || buffer.first.after.same_as(buffer.second.after)) return;
    const Bytes a_before = first_log_.read(buffer.first.before), a = first_log_.read(buffer.first.after);
    const Bytes b_before = second_log_.read(buffer.second.before);
    Bytes b = second_log_.read(buffer.second.after);
    const uint64_t size = std::min(a.size(), b.size());
    for (uint64_t at = 0; at < size; at += buffer.element().size) {
      const uint64_t length = std::min<uint64_t>(buffer.element().size, size - at);
      const auto same = [&](const Bytes& x, const Bytes& y) { return std::memcmp(&x[at], &y[at], length) == 0; };
      if (same(a, a_before) && same(b, b_before)) std::memcpy(&b[at], &a[at], length);
    }
    std::optional<Difference> found = difference(buffer.first.name, buffer.element(), a, b);
    if (!found) return;
    if (!found->last_bits) found = difference(buffer.first.name, buffer.element(), a, b, operands(found->element));
    if (!first_difference.input && differs_at(a_before, b_before, *found)) {
      // Old values that are far apart cannot have led to new ones that are close.
      std::optional<Difference> old = input_difference(buffer);
      if (old && (old->last_bits || !found->last_bits)) first_difference.input = std::move(old);
      first_difference.input_is_overwritten = first_difference.input.has_value();
    }
    first_difference.outputs.push_back(std::move(*found));
  }

  static bool differs_at(const Bytes& a, const Bytes& b, const Difference& place) {
    const uint64_t at = place.index * place.element.size;
    return std::memcmp(&a[at], &b[at], place.element.size) != 0;
  }

  /// About the largest product of two inputs, whose rounding is what a fused multiply-add leaves out.
  double operands(Element element) const {
    double largest = 0;
    for (const BufferPair& buffer : buffers_) {
      const bool alike = buffer.element() == element || buffer.element().kind == Element::Kind::kUnknown;
      if (alike && !buffer.written()) {
        largest = std::max(largest, magnitude(element, first_log_.read(buffer.first.before)));
      }
    }
    return std::max(largest, largest * largest);
  }

  std::string launch_difference() const {
    if (first_.shape != second_.shape) return "they were launched with different shapes";
    for (size_t index = 0; index < std::min(first_.scalars.size(), second_.scalars.size()); ++index) {
      if (first_.scalars[index] != second_.scalars[index]) return fmt::format("their arg{} differs", index);
    }
    return {};
  }

  const LaunchLog &first_log_, &second_log_;
  const LoggedLaunch &first_, &second_;
  std::vector<BufferPair> buffers_;
};

/// Takes the mark of a failure off a log's launches.
std::vector<LoggedLaunch> whole_launches(const LaunchLog& log, std::string& failure) {
  std::vector<LoggedLaunch> launches = log.launches();
  std::erase_if(launches, [&](const LoggedLaunch& launch) {
    if (!launch.failure.empty()) failure = launch.failure;
    return !launch.failure.empty();
  });
  return launches;
}

}  // namespace

Comparison compare_logs(const LaunchLog& first, const LaunchLog& second) {
  Comparison result;
  const std::vector<LoggedLaunch> own = whole_launches(first, result.failure);
  // The symbol of a kernel in an anonymous namespace differs from build to build, but its C++ name does not.
  std::map<std::string, std::deque<LoggedLaunch>> others;
  for (LoggedLaunch& launch : whole_launches(second, result.failure)) {
    others[demangle(launch.kernel)].push_back(std::move(launch));
  }

  std::map<std::string, uint64_t> occurrences;
  for (uint64_t number = 0; number < own.size(); ++number) {
    const std::string name = demangle(own[number].kernel);
    if (others[name].empty()) {
      result.unpaired[0].push_back(own[number].kernel);
      continue;
    }
    ++result.pairs;
    const uint64_t occurrence = occurrences[name]++;
    if (!result.first_difference || !result.first_difference->inputs_agree()) {
      std::optional<FirstDifference> first_difference =
          PairJudge(first, second, own[number], others[name].front()).judge();
      if (first_difference && (!result.first_difference || first_difference->inputs_agree())) {
        first_difference->number = number;
        first_difference->occurrence = occurrence;
        first_difference->other_kernel = others[name].front().kernel;
        result.first_difference = std::move(first_difference);
      }
    }
    others[name].pop_front();
  }
  for (const auto& [name, left] : others) {
    for (const LoggedLaunch& launch : left) result.unpaired[1].push_back(launch.kernel);
  }
  return result;
}

}  // namespace warpstop::compare
