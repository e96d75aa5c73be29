#include "tools/cli/doctor/findings.h"

#include <fmt/core.h>

#include "runtime/commands/render/text.h"
#include "support/text.h"

namespace warpstop::cli::doctor {

namespace {

struct Finding {
  std::string subject, check, level, state;
  api::Text remedy;
  WARPSTOP_MEMBERS(subject, check, level, state, remedy)
};

struct Totals {
  unsigned problems = 0, notes = 0;
  WARPSTOP_MEMBERS(problems, notes)
};

}  // namespace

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
  std::string mark = fmt::format("{:<7}", level);
  if (level == "problem") mark = commands::styled(commands::Style::kAlert, mark);
  std::string text = fmt::format("{}  {}  {:<15}  {}\n", std::exchange(heading_, {}), mark, check, printable(state));
  if (!remedy.empty()) text += fmt::format("{:28}{}\n", "", printable(remedy));
  printer_.report("finding", Finding{subject_, check, std::string(level), state, api::unless_empty(remedy)}, text);
}

int Findings::conclude() const {
  printer_.report("summary", Totals{problems_, notes_},
                  fmt::format("\n{}, {}.\n", problems_ == 0 ? "No problems" : counted(problems_, "problem"),
                              counted(notes_, "note")));
  return problems_ == 0 ? 0 : 1;
}

}  // namespace warpstop::cli::doctor
