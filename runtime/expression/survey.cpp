#include "runtime/expression/survey.h"

#include <algorithm>
#include <cmath>

#include "runtime/expression/binder.h"
#include "runtime/expression/thread_view.h"
#include "support/text.h"

namespace warpstop::expression {
namespace {

constexpr size_t kMostReasons = 5, kBins = 16;

void count_in(Tally& tally, ThreadId thread) {
  if (tally.threads++ == 0) tally.first = thread;
}

bool has_only_fixed_names(const Syntax& syntax, const Names& names) {
  if (syntax.kind == Syntax::Kind::kName) return names.is_fixed(syntax.text);
  return std::ranges::all_of(syntax.operands,
                             [&](const Syntax& operand) { return has_only_fixed_names(operand, names); });
}

class Surveyor {
 public:
  Surveyor(Evaluator& evaluator, const symbols::Frame& frame, const Expression& expression, const Expression* filter)
      : evaluator_(evaluator),
        frame_(frame),
        expression_(expression),
        filter_(filter),
        names_(evaluator.names(frame.scope, frame.pc)),
        needs_frame_(!has_only_fixed_names(expression.root(), names_) ||
                     (filter != nullptr && !has_only_fixed_names(filter->root(), names_))) {}

  Survey run() {
    for (const auto& [index, block] : evaluator_.spaces().stop().blocks) {
      for (uint32_t thread = 0; thread < block.threads.size(); ++thread) {
        if (block.threads[thread].status != state::ThreadStatus::kExited)
          visit({index, thread}, block.threads[thread].pc);
      }
    }
    if (std::ranges::none_of(bindings_, [](const auto& entry) { return entry.second.error.empty(); })) {
      throw Error("{}", binding(frame_.scope, frame_.pc).error);
    }
    return std::move(result_);
  }

 private:
  struct Binding {
    Operand value;
    Term filter = Term::constant(Machine::kS32, 1);
    std::string error;
  };

  const Binding& binding(symbols::Scope scope, cubin::CodeAddress pc) {
    const auto [entry, is_new] = bindings_.try_emplace({scope, pc});
    Binding& bound = entry->second;
    if (!is_new) return bound;
    try {
      const Binder binder(evaluator_.names(scope, pc), expression_);
      bound.value = referent(binder.bind(binder.root()));
      if (bound.value.type->size > kLargestSurveyedValue) {
        throw Error("The value has {} bytes, and the limit over all threads is {}.", bound.value.type->size,
                    kLargestSurveyedValue);
      }
      if (filter_ != nullptr) bound.filter = Binder(evaluator_.names(scope, pc), *filter_).bind_condition();
    } catch (const Error& error) {
      bound.error = error.what();
    }
    return bound;
  }

  /// Which of the functions inlined at an instruction is the wanted one, if any is.
  std::optional<unsigned> inline_level(cubin::CodeAddress pc) {
    const auto [entry, is_new] = levels_.try_emplace(pc);
    if (is_new) {
      const std::vector<symbols::SourceFrame> frames = names_.symbols->frames_at(pc);
      const auto found = std::ranges::find(frames, frame_.source.symbol, &symbols::SourceFrame::symbol);
      if (found != frames.end()) entry->second = found - frames.begin();
    }
    return entry->second;
  }

  void visit(ThreadId thread, cubin::CodeAddress pc) {
    ++result_.saved;
    if (!needs_frame_) return sample(thread, binding(frame_.scope, pc), innermost_);
    if (const auto level = inline_level(pc)) return sample(thread, binding({pc, *level}, pc), innermost_);
    // Code in the kernel's own body has no caller to look in.
    if (const cubin::Symbol* function = names_.symbols->cubin().function_at(pc);
        function == nullptr || !function->is_kernel()) {
      for (const symbols::Frame& frame : symbols::unwind(*names_.symbols, evaluator_.spaces().stop(), thread).frames) {
        if (frame.source.symbol == frame_.source.symbol)
          return sample(thread, binding(frame.scope, frame.pc), frame.registers);
      }
    }
    miss(thread, "not in " + printable(frame_.source.function));
  }

  void sample(ThreadId thread, const Binding& bound, const symbols::FrameRegisters& registers) {
    if (!bound.error.empty()) return miss(thread, std::string_view(bound.error).substr(0, bound.error.find('\n')));
    // Threads that lack a value mostly lack it by the thousand, and exceptions are slow.
    if (bound.filter.operation == Operation::kUnavailable) return miss(thread, bound.filter.reason);
    try {
      const ThreadView view{evaluator_.spaces(), thread, registers};
      if (view.compute(bound.filter) == 0) return;
      if (bound.value.term.operation == Operation::kUnavailable) return miss(thread, bound.value.term.reason);
      Value value = view.fetch(bound.value);
      if (!value.unavailable.empty()) return miss(thread, value.unavailable);
      result_.samples.push_back({thread, std::move(value)});
    } catch (const Error& error) {
      miss(thread, error.what());
    }
  }

  void miss(ThreadId thread, std::string_view reason) {
    std::vector<Tally>& missing = result_.missing;
    auto found = std::ranges::find(missing, reason, &Tally::what);
    if (found == missing.end()) {
      if (missing.size() <= kMostReasons)
        missing.push_back({std::string(missing.size() < kMostReasons ? reason : "other reasons")});
      found = missing.end() - 1;
    }
    count_in(*found, thread);
  }

  Evaluator& evaluator_;
  const symbols::Frame& frame_;
  const Expression& expression_;
  const Expression* filter_;
  const Names names_;
  const bool needs_frame_;
  const symbols::FrameRegisters innermost_;
  std::map<std::pair<symbols::Scope, cubin::CodeAddress>, Binding> bindings_;
  std::map<cubin::CodeAddress, std::optional<unsigned>> levels_;
  Survey result_;
};

struct Numbered {
  long double number;
  const Survey::Sample* sample;
};

bool shown_as_float(const Value& value, const Format& format) { return value.is_register && format.letter == 'f'; }

/// The threads of a run of sorted numbers.
Tally tally_of(std::span<const Numbered> run, std::string what) {
  const auto thread = [](const Numbered& one) { return one.sample->thread; };
  return {std::move(what), run.size(), run.empty() ? ThreadId{} : thread(std::ranges::min(run, {}, thread))};
}

Tally tally_of_value(std::span<const Numbered> sorted, long double number, const Format& format) {
  const std::span run(std::ranges::lower_bound(sorted, number, {}, &Numbered::number),
                      std::ranges::upper_bound(sorted, number, {}, &Numbered::number));
  return tally_of(run, format_value(run.front().sample->value, format));
}

/// Nothing if there are too many.
std::vector<Tally> bins_by_value(std::span<const Numbered> sorted, const Format& format) {
  std::vector<Tally> bins;
  for (; !sorted.empty(); sorted = sorted.subspan(bins.back().threads)) {
    if (bins.size() == kBins) return {};
    bins.push_back(tally_of_value(sorted, sorted.front().number, format));
  }
  return bins;
}

std::vector<Tally> bins_by_range(std::span<const Numbered> sorted, const Format& format) {
  const Value& model = sorted.front().sample->value;
  const long double least = sorted.front().number, span = sorted.back().number - least;
  const bool whole = !model.type->is_floating() && !shown_as_float(model, format);
  const long double width = whole ? std::ceil((span + 1) / kBins) : span / kBins;
  const auto integer_bound = [&](long double number) {
    const uint64_t bits = number < 0 ? static_cast<int64_t>(number) : static_cast<uint64_t>(number);
    return format_value(Value::of_bits(symbols::integer_type(8, least < 0), bits),
                        {.letter = model.type->kind == Type::Kind::kPointer ? 'x' : format.letter});
  };
  std::vector<Tally> bins;
  while (!sorted.empty()) {
    const long double from = least + width * bins.size(), to = least + width * (bins.size() + 1);
    const bool is_last = bins.size() + 1 == kBins;
    const size_t count =
        is_last ? sorted.size() : std::ranges::lower_bound(sorted, to, {}, &Numbered::number) - sorted.begin();
    bins.push_back(tally_of(sorted.first(count),
                            whole
                                ? integer_bound(from) + " .. " + integer_bound(std::min(to - 1, least + span))
                                : fmt::format("{:.6g} .. {:.6g}", static_cast<double>(from), static_cast<double>(to))));
    sorted = sorted.subspan(count);
  }
  return bins;
}

std::vector<Tally> commonest_values(const Survey& survey, const Format& format) {
  std::map<std::string, Tally> by_text;
  for (const auto& [thread, value] : survey.samples) count_in(by_text[format_value(value, format)], thread);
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

Survey survey(Evaluator& evaluator, const symbols::Frame& frame, const Expression& expression,
              const Expression* filter) {
  return Surveyor(evaluator, frame, expression, filter).run();
}

Summary summarize(const Survey& survey, const Format& format) {
  const auto is_number = [](const Survey::Sample& one) {
    return one.value.type->is_scalar() && one.value.type->size <= 8;
  };
  if (!std::ranges::all_of(survey.samples, is_number)) return {.histogram = commonest_values(survey, format)};

  std::vector<Numbered> numbers, nans, infinities;
  for (const Survey::Sample& sample : survey.samples) {
    const bool as_float = shown_as_float(sample.value, format);
    const Numbered one{number_in(as_float ? Value{symbols::float_type(4), sample.value.bytes} : sample.value), &sample};
    (std::isnan(one.number) ? nans : numbers).push_back(one);
    if (std::isinf(one.number)) infinities.push_back(one);
  }
  std::ranges::sort(numbers, {}, &Numbered::number);

  Summary summary;
  if (!nans.empty()) summary.nans = tally_of(nans, "nan");
  if (!infinities.empty()) summary.infinities = tally_of(infinities, "inf");
  if (numbers.empty()) return summary;
  summary.least = tally_of_value(numbers, numbers.front().number, format);
  summary.most = tally_of_value(numbers, numbers.back().number, format);
  summary.histogram = bins_by_value(numbers, format);

  std::erase_if(numbers, [](const Numbered& one) { return std::isinf(one.number); });
  if (numbers.empty()) return summary;
  if (summary.histogram.empty()) summary.histogram = bins_by_range(numbers, format);
  long double sum = 0;
  for (const Numbered& one : numbers) sum += one.number;
  summary.mean = static_cast<double>(sum / numbers.size());
  return summary;
}

}  // namespace warpstop::expression
