// `across`: an expression in every saved thread.

#include <nlohmann/json.hpp>

#include "runtime/commands/places.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "runtime/expression/survey.h"
#include "runtime/expression/tokens.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

constexpr uint64_t kLongestTable = 64;
constexpr uint64_t kLongestBar = 40;

/// Splits `EXPR if EXPR`.
std::pair<std::string_view, std::optional<std::string_view>> split_filter(std::string_view text) {
  for (const expression::Token& token : expression::tokenize(text)) {
    if (token.kind == expression::Token::Kind::kName && token.text == "if") {
      return {trim(text.substr(0, token.position)), trim(text.substr(token.position + 2))};
    }
  }
  return {text, std::nullopt};
}

Json tally_data(const LaunchShape& shape, const expression::Tally& tally, const char* key = "value") {
  Json data{{key, tally.what}, {"threads", tally.threads}};
  if (tally.threads != 0) data["first"] = thread_data(shape, tally.first);
  return data;
}

Json summary_data(const LaunchShape& shape, const expression::Summary& summary) {
  Json data{{"histogram", Json::array()}};
  if (summary.least) data["min"] = tally_data(shape, *summary.least);
  if (summary.most) data["max"] = tally_data(shape, *summary.most);
  if (summary.mean) data["mean"] = *summary.mean;
  if (summary.nans) data["nan"] = tally_data(shape, *summary.nans);
  if (summary.infinities) data["infinite"] = tally_data(shape, *summary.infinities);
  for (const expression::Tally& bin : summary.histogram) data["histogram"].push_back(tally_data(shape, bin));
  return data;
}

Json survey_threads(Session& session, std::string_view arguments) {
  const LaunchShape& shape = session.target().stop().shape;
  const char letter = take_format_letter(arguments);
  const auto [text, filter_text] = split_filter(arguments);
  const expression::Expression wanted = parse_expression(text);
  const auto filter = filter_text ? std::optional(parse_expression(*filter_text)) : std::nullopt;
  Viewpoint view(session);
  const expression::Survey survey =
      expression::survey(view.evaluator(), view.frame(), wanted, filter ? &*filter : nullptr);

  Json data{{"expression", printable(text)},
            {"saved", survey.saved},
            {"threads", survey.samples.size()},
            {"missing", Json::array()}};
  for (const expression::Tally& reason : survey.missing) data["missing"].push_back(tally_data(shape, reason, "reason"));
  if (survey.samples.size() > kLongestTable) {
    data["summary"] = summary_data(shape, expression::summarize(survey, {.letter = letter}));
    return data;
  }
  Json& rows = data["rows"] = Json::array();
  for (const expression::Survey::Sample& sample : survey.samples) {
    rows.push_back(thread_data(shape, sample.thread));
    rows.back()["value"] = expression::format_value(survey.value_of(sample), {.letter = letter});
  }
  return data;
}

std::string tally_threads(const Json& tally) {
  const auto threads = tally["threads"].get<uint64_t>();
  return fmt::format("{}{} {}", counted(threads, "thread"), threads == 1 ? ":" : ", first",
                     thread_text(tally["first"]));
}

std::string render_summary(const Json& summary) {
  Rows figures, bins;
  for (const char* key : {"min", "max"}) {
    if (summary.contains(key))
      figures.push_back({key, summary[key]["value"].get<std::string>(), tally_threads(summary[key])});
  }
  if (summary.contains("mean")) figures.push_back({"mean", fmt::format("{:.9g}", summary["mean"].get<double>())});
  for (const auto& [key, title] : {std::pair("nan", "NaN"), std::pair("infinite", "infinite")}) {
    if (summary.contains(key)) figures.push_back({title, "", tally_threads(summary[key])});
  }
  uint64_t fullest = 1;
  for (const Json& bin : summary["histogram"]) fullest = std::max(fullest, bin["threads"].get<uint64_t>());
  for (const Json& bin : summary["histogram"]) {
    const auto threads = bin["threads"].get<uint64_t>();
    bins.push_back({"  " + bin["value"].get<std::string>(), std::to_string(threads),
                    std::string(divide_up(threads * kLongestBar, fullest), '#')});
  }
  return columns(figures) + columns(bins);
}

std::string render_survey(const Json& data) {
  const auto title = data["expression"].get<std::string>();
  const auto threads = data["threads"].get<uint64_t>();
  std::string text = fmt::format("{} in {} of {}{}\n", styled(Style::kVariable, title), threads,
                                 counted(data["saved"].get<uint64_t>(), "saved thread"), threads == 0 ? "." : ":");
  if (data.contains("summary")) {
    text += render_summary(data["summary"]);
  } else if (threads != 0) {
    Rows rows{{"BlockIdx", "ThreadIdx", "Value"}};
    for (const Json& row : data["rows"]) {
      rows.push_back(
          {coordinates_text(row["block"]), coordinates_text(row["thread"]), row["value"].get<std::string>()});
    }
    text += columns(rows);
  }
  for (const Json& missing : data["missing"]) {
    text +=
        fmt::format("No value in {}: {}\n", tally_threads(missing), printable(missing["reason"].get<std::string>()));
  }
  return text;
}

}  // namespace

void add_across_command(Table& table) {
  table.add({.name = "across",
             .topic = Topic::kValues,
             .usage = "[/FORMAT] EXPR [if EXPR]",
             .summary = "Show an expression in every saved thread.",
             .help =
                 "Up to 64 threads give a table. More give the minimum, the maximum, the mean, the count of NaNs and\n"
                 "a histogram. Local names are those of the selected frame's function; each thread has them as they\n"
                 "are where it stopped. Threads that have no value are counted, with the reason.",
             .run = survey_threads,
             .render = render_survey,
             .complete = complete_expression});
}

}  // namespace warpstop::commands
