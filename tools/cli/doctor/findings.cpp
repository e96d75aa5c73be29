#include "tools/cli/doctor/findings.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "runtime/commands/text.h"
#include "support/text.h"

namespace warpstop::cli::doctor {

void Findings::about(std::string subject) {
  heading_ = fmt::format("{}{}\n", subject_.empty() ? "" : "\n", printable(subject));
  subject_ = std::move(subject);
}

void Findings::note(const std::string& check, const std::string& state, const std::string& remedy) {
  ++notes_;
  add("note", check, state, remedy);
}

void Findings::problem(const std::string& check, const std::string& state, const std::string& remedy) {
  ++problems_;
  add("problem", check, state, remedy);
}

void Findings::add(std::string_view level, const std::string& check, const std::string& state,
                   const std::string& remedy) {
  commands::Json data{{"subject", subject_}, {"check", check}, {"level", level}, {"state", state}};
  std::string mark = fmt::format("{:<7}", level);
  if (level == "problem") mark = commands::styled(commands::Style::kAlert, mark);
  std::string text = fmt::format("{}  {}  {:<15}  {}\n", std::exchange(heading_, {}), mark, check, printable(state));
  if (!remedy.empty()) {
    data["remedy"] = remedy;
    text += fmt::format("{:28}{}\n", "", printable(remedy));
  }
  printer_.event({commands::make_output(std::move(data), std::move(text)), "finding"});
}

int Findings::conclude() const {
  printer_.event("summary", {{"problems", problems_}, {"notes", notes_}},
                 fmt::format("\n{}, {}.\n", problems_ == 0 ? "No problems" : commands::counted(problems_, "problem"),
                             commands::counted(notes_, "note")));
  return problems_ == 0 ? 0 : 1;
}

}  // namespace warpstop::cli::doctor
