#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/commands/paths.h"
#include "runtime/commands/session.h"
#include "runtime/commands/table.h"
#include "runtime/symbols/sources.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

using symbols::Sources;

bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::vector<std::filesystem::path> folders_named(std::string_view arguments) {
  if (const auto whole = absolute_path(std::string(arguments)); is_folder(whole)) return {whole};
  std::vector<std::filesystem::path> folders;
  while (!arguments.empty()) {
    std::istringstream list(take_path(arguments));
    for (std::string name; std::getline(list, name, ':');) {
      if (!is_folder(absolute_path(name))) throw Error("{} is not a directory.", printable(name));
      folders.push_back(absolute_path(name));
    }
  }
  return folders;
}

Json show_directories(Session& session, std::string_view /*arguments*/) {
  Json folders = Json::array();
  for (const std::filesystem::path& folder : session.debugger().sources().directories)
    folders.push_back(folder.string());
  return {{"directories", std::move(folders)}};
}

Json add_directories(Session& session, std::string_view arguments) {
  std::vector<std::filesystem::path>& searched = session.debugger().sources().directories;
  std::vector<std::filesystem::path> folders;
  if (!arguments.empty()) {
    folders = folders_named(arguments);
    for (const std::filesystem::path& old : searched) {
      if (std::ranges::find(folders, old) == folders.end()) folders.push_back(old);
    }
  }
  searched = std::move(folders);
  return show_directories(session, "");
}

std::string render_directories(const Json& data) {
  std::string text = "Source directories searched: ";
  for (const Json& folder : data["directories"]) text += printable(folder.get<std::string>()) + ':';
  return text + "$cwd\n";
}

Json show_substitutions(Session& session, std::string_view /*arguments*/) {
  Json rules = Json::array();
  for (const auto& [from, to] : session.debugger().sources().substitutions)
    rules.push_back({{"from", from}, {"to", to}});
  return {{"substitutions", std::move(rules)}};
}

Json add_substitution(Session& session, std::string_view arguments) {
  const std::string from = take_path(arguments), to = take_path(arguments);
  if (from.empty() || to.empty() || !arguments.empty()) {
    throw Error("Usage: set substitute-path FROM TO. Put a path that has spaces in quotes.");
  }
  auto& rules = session.debugger().sources().substitutions;
  std::erase_if(rules, [&](const Sources::Substitution& rule) { return rule.from == from; });
  rules.push_back({from, absolute_path(to)});
  return show_substitutions(session, "");
}

Json remove_substitution(Session& session, std::string_view arguments) {
  const std::string from = take_path(arguments);
  const auto is_meant = [&](const Sources::Substitution& rule) { return from.empty() || rule.from == from; };
  if (std::erase_if(session.debugger().sources().substitutions, is_meant) == 0 && !from.empty()) {
    throw Error("No substitution rule defined for `{}'.", printable(from));
  }
  return show_substitutions(session, "");
}

std::string render_substitutions(const Json& data) {
  std::string text = "List of all source path substitution rules:\n";
  for (const Json& rule : data["substitutions"]) {
    text += fmt::format("  `{}' -> `{}'.\n", printable(rule.value("from", "")), printable(rule.value("to", "")));
  }
  return text;
}

}  // namespace

void add_source_path_commands(Table& table) {
  table.add({.name = "directory",
             .aliases = {"dir"},
             .topic = Topic::kSource,
             .usage = "[DIR...]",
             .summary = "Look for source files in these directories too; with none, forget them all.",
             .help = "A file that is not where it was compiled is looked for under each directory, newest first, and\n"
                     "last under the program's working directory: by its whole path, then by ever less of it.",
             .run = add_directories,
             .render = render_directories});
  table.add({.name = "show directories",
             .topic = Topic::kSource,
             .summary = "Show where source files are looked for.",
             .run = show_directories,
             .render = render_directories});
  table.add({.name = "set substitute-path",
             .topic = Topic::kSource,
             .usage = "FROM TO",
             .summary = "Read source files that were compiled under the directory FROM from under TO.",
             .run = add_substitution});
  table.add({.name = "unset substitute-path",
             .topic = Topic::kSource,
             .usage = "[FROM]",
             .summary = "Forget a substitution, or all of them.",
             .run = remove_substitution});
  table.add({.name = "show substitute-path",
             .topic = Topic::kSource,
             .summary = "Show the substitutions.",
             .run = show_substitutions,
             .render = render_substitutions});
}

}  // namespace warpstop::commands
