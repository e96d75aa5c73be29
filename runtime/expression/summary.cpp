// Sums up a survey in a few passes over its samples. Sorting a GPU's worth of them would take longer than reading them.

#include <algorithm>
#include <cmath>

#include "runtime/expression/survey.h"

namespace warpstop::expression {
namespace {

constexpr size_t kBins = 16;

bool shown_as_float(const Value& value, const Format& format) { return value.is_register && format.letter == 'f'; }

class NumberSummarizer {
 public:
  NumberSummarizer(const Survey& survey, const Format& format)
      : survey_(survey), format_(format), scratch_(survey.models) {
    for (Value& value : scratch_) {
      if (shown_as_float(value, format)) value.type = symbols::float_type(4);
    }
  }

  Summary run() {
    for (const Survey::Sample& sample : survey_.samples) count(number_of(sample), sample);
    Summary summary;
    if (nans_.threads > 0) summary.nans = nans_;
    if (infinities_.threads > 0) summary.infinities = infinities_;
    if (values_.empty()) return summary;
    summary.least = named(least_);
    summary.most = named(most_);
    if (finite_ > 0) summary.mean = static_cast<double>(sum_ / finite_);
    summary.histogram = values_.size() <= kBins ? bins_by_value() : bins_by_range();
    return summary;
  }

 private:
  /// The threads that have one number.
  struct Equal {
    long double number = 0;
    const Survey::Sample* first = nullptr;
    uint64_t threads = 0;
  };

  long double number_of(const Survey::Sample& sample) {
    Value& value = scratch_[sample.model];
    std::copy_n(survey_.bytes.data() + sample.start, value.bytes.size(), value.bytes.begin());
    return number_in(value);
  }

  void count(long double number, const Survey::Sample& sample) {
    if (std::isnan(number)) return nans_.count(sample.thread);
    if (values_.empty() || number < least_.number) least_ = {number, &sample};
    if (values_.empty() || number > most_.number) most_ = {number, &sample};
    least_.threads += number == least_.number ? 1 : 0;
    most_.threads += number == most_.number ? 1 : 0;
    if (values_.size() <= kBins) {
      const auto known = std::ranges::find(values_, number, &Equal::number);
      ++(known != values_.end() ? *known : values_.emplace_back(Equal{number, &sample})).threads;
    }
    if (std::isinf(number)) return infinities_.count(sample.thread);
    if (finite_ == 0 || number < least_finite_.number) least_finite_ = {number, &sample};
    most_finite_ = finite_++ == 0 ? number : std::max(most_finite_, number);
    sum_ += number;
  }

  Tally named(const Equal& equal) const {
    return {format_value(survey_.value_of(*equal.first), format_), equal.threads, equal.first->thread};
  }

  std::vector<Tally> bins_by_value() {
    std::ranges::sort(values_, {}, &Equal::number);
    std::vector<Tally> bins(values_.size());
    std::ranges::transform(values_, bins.begin(), [&](const Equal& equal) { return named(equal); });
    return bins;
  }

  std::vector<Tally> bins_by_range() {
    const Value& model = survey_.models[least_finite_.first->model];
    const long double least = least_finite_.number, span = most_finite_ - least;
    const bool whole = !model.type->is_floating() && !shown_as_float(model, format_);
    const long double width = whole ? std::ceil((span + 1) / kBins) : span / kBins;
    const auto integer_bound = [&](long double number) {
      const uint64_t bits = number < 0 ? static_cast<int64_t>(number) : static_cast<uint64_t>(number);
      return format_value(Value::of_bits(symbols::integer_type(8, least < 0), bits),
                          {.letter = model.type->kind == symbols::Type::Kind::kPointer ? 'x' : format_.letter});
    };
    std::vector<Tally> bins;
    std::vector<long double> ends;
    while (bins.size() < kBins && (ends.empty() || ends.back() <= most_finite_)) {
      const long double from = least + width * bins.size(), to = ends.emplace_back(least + width * (bins.size() + 1));
      bins.push_back({whole ? integer_bound(from) + " .. " + integer_bound(std::min(to - 1, most_finite_))
                            : fmt::format("{:.6g} .. {:.6g}", static_cast<double>(from), static_cast<double>(to))});
    }
    ends.pop_back();  // the last bin takes the rest
    for (const Survey::Sample& sample : survey_.samples) {
      const long double number = number_of(sample);
      if (std::isfinite(number)) bins[std::ranges::upper_bound(ends, number) - ends.begin()].count(sample.thread);
    }
    return bins;
  }

  const Survey& survey_;
  const Format& format_;
  std::vector<Value> scratch_;  ///< one for each model, to read numbers through
  Tally nans_{"nan"}, infinities_{"inf"};
  std::vector<Equal> values_;  ///< the distinct ones, until there is one too many
  Equal least_, most_, least_finite_;
  long double most_finite_ = 0, sum_ = 0;
  uint64_t finite_ = 0;
};

std::vector<Tally> commonest_values(const Survey& survey, const Format& format) {
  std::map<std::string, Tally> by_text;
  for (const Survey::Sample& sample : survey.samples) {
    by_text[format_value(survey.value_of(sample), format)].count(sample.thread);
  }
  std::vector<Tally> bins;
  bins.reserve(by_text.size());
  for (const auto& [text, tally] : by_text) bins.push_back({text, tally.threads, tally.first});
  std::ranges::sort(
      bins, [](const Tally& a, const Tally& b) { return std::tie(b.threads, a.first) < std::tie(a.threads, b.first); });
  for (; bins.size() > kBins; bins.pop_back()) {
    Tally& others = bins[kBins - 1];
    others = {"others", others.threads + bins.back().threads, std::min(others.first, bins.back().first)};
  }
  return bins;
}

}  // namespace

Summary summarize(const Survey& survey, const Format& format) {
  const auto is_number = [](const Value& model) { return model.type->is_scalar() && model.type->size <= 8; };
  if (!std::ranges::all_of(survey.models, is_number)) return {.histogram = commonest_values(survey, format)};
  return NumberSummarizer(survey, format).run();
}

}  // namespace warpstop::expression
