#include "tools/cli/launchers/start_settings.h"

#include <optional>
#include <span>

#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::cli {
namespace {

/// gdb hands the arguments to a shell. Here they are only split and unquoted as it would do that, and whatever else it
/// would do is refused, so that no program silently gets other arguments than under gdb.
class ShellWords {
 public:
  explicit ShellWords(std::string_view text) : rest_(trim(text)) {}

  std::optional<std::string> next() {
    if (rest_.empty()) return std::nullopt;
    if (rest_[0] == '~' || rest_[0] == '#') refuse(rest_[0]);
    std::string word;
    while (!rest_.empty() && rest_[0] != ' ' && rest_[0] != '\t') {
      const char letter = take();
      if (is_among("|&;<>()$`*?[{", letter)) refuse(letter);
      word += is_among("'\"", letter) ? take_quoted(letter) : std::string(1, letter == '\\' ? take() : letter);
    }
    rest_ = trim(rest_);
    return word;
  }

 private:
  static bool is_among(std::string_view letters, char letter) { return letters.find(letter) != letters.npos; }

  [[noreturn]] static void refuse(char letter) {
    throw Error(
        "No shell starts the program, so a {} must be in single quotes. For redirections, patterns and variables, "
        "give the arguments after --args.",
        letter);
  }

  char take() {
    if (rest_.empty()) throw Error("The arguments end inside quotes, or after a backslash.");
    const char letter = rest_[0];
    rest_.remove_prefix(1);
    return letter;
  }

  std::string take_quoted(char quote) {
    std::string text;
    for (char letter = take(); letter != quote; letter = take()) {
      if (quote == '"' && is_among("$`", letter)) refuse(letter);
      const bool escapes = quote == '"' && letter == '\\' && !rest_.empty() && is_among("$`\"\\", rest_[0]);
      text += escapes ? take() : letter;
    }
    return text;
  }

  std::string_view rest_;
};

}  // namespace

void StartSettings::set_arguments(std::string_view text) {
  std::vector<std::string> command{command_.at(0)};
  for (ShellWords words(text); auto word = words.next();) command.push_back(std::move(*word));
  command_ = std::move(command);
}

void StartSettings::set_variable(std::string_view text) {
  const std::string name(text.substr(0, text.find_first_of("= \t")));
  if (name.empty()) throw Error("Argument required (environment variable and value).");
  if (own_variables_.contains(name) || name.starts_with("WARPSTOP_")) {
    throw Error("warpstop reads or extends {} itself. Set it before you start warpstop.", printable(name));
  }
  const std::string_view value = trim(text.substr(name.size()));
  users_variables_[name] = value.starts_with('=') ? trim(value.substr(1)) : value;
}

std::string StartSettings::describe_arguments() const {
  std::string text;
  for (const std::string& word : std::span(command_).subspan(1)) text += fmt::format("  {}\n", printable(word));
  return text.empty() ? "The program gets no arguments.\n" : "The program's arguments are:\n" + text;
}

StartSettings::Variables StartSettings::variables() const {
  Variables all = users_variables_;
  all.insert(own_variables_.begin(), own_variables_.end());
  return all;
}

}  // namespace warpstop::cli
