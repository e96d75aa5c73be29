#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/commands/events.h"
#include "runtime/commands/locations.h"
#include "runtime/commands/places.h"
#include "runtime/commands/source_text.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/symbols/sources.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using symbols::SourceFile;
using symbols::SourceLine;

constexpr int64_t kListedLines = 10;

struct LineSpan {
  SourceFile file;
  int64_t first = 1, last = 0;
};

struct ListingState {
  std::optional<LineSpan> shown;  ///< by the last `list`, if the selected frame has not been visited since
  std::set<std::string> warnings;
};

std::string changed_warning(const SourceFile& file) {
  return fmt::format("{} has changed since it was compiled, so its lines may not match the code",
                     printable(file.base_name()));
}

void add_warning_once(Session& session, Json& data, const std::string& warning) {
  if (session.state<ListingState>().warnings.insert(warning).second) data["warning"] = warning;
}

std::string warning_text(const Json& data) {
  return data.contains("warning")
             ? fmt::format("{} {}.\n", styled(Style::kAlert, "warning:"), data.value("warning", ""))
             : "";
}

/// The stopped launch's module comes first.
std::vector<control::Module*> modules_to_search(Session& session) {
  std::vector<control::Module*> modules;
  if (session.is_stopped()) modules.push_back(&session.target().module());
  for (const auto& [id, module] : session.debugger().modules()) {
    if (modules.empty() || modules[0] != module.get()) modules.push_back(module.get());
  }
  return modules;
}

/// A file that no module names yet, as before the program runs, is taken as it is typed.
SourceFile file_named(Session& session, const std::string& name) {
  for (control::Module* module : modules_to_search(session)) {
    const std::vector<SourceFile> files = module->symbols().find_files(name);
    if (files.size() > 1) {
      throw Error("{} may be {} or {}: give more of its path.", printable(name), printable(files[0].path),
                  printable(files[1].path));
    }
    if (!files.empty()) return files[0];
  }
  return {name};
}

SourceLine line_of_site(const FoundSite& site) {
  const symbols::SourceFrame frame = site.module->symbols().frames_at(site.scope.address).at(site.scope.inline_level);
  if (!frame.line) throw Error("{} has no line table: build with -lineinfo or -G.", frame.function);
  return *frame.line;
}

SourceLine current_line(Session& session) {
  if (session.is_stopped()) return line_of_site({&session.target().module(), session.target().frame().scope});
  return {file_named(session, read_location(session, "1").name), 1};
}

/// A bare number is in `file`, if one is given.
SourceLine line_named(Session& session, std::string_view text, const SourceFile* file) {
  const control::Location typed = control::Location::parse(text);
  if (typed.kind != control::Location::Kind::kLine) return line_of_site(find_sites(session, typed)[0]);
  if (typed.name.empty() && file != nullptr) return {*file, typed.number};
  return {file_named(session, read_location(session, text).name), typed.number};
}

LineSpan span_around(const SourceLine& line) {
  const int64_t first = std::max<int64_t>(1, line.number - kListedLines / 2);
  return {line.file, first, first + kListedLines - 1};
}

/// The position of the comma in `FIRST,LAST`; not of one among template arguments or parameters.
size_t range_comma(std::string_view text) {
  const size_t comma = text.rfind(',');
  return comma != text.npos && text.find_first_of(">)\"'", comma) == text.npos ? comma : text.npos;
}

LineSpan span_to_list(Session& session, std::string_view arguments) {
  const std::optional<LineSpan>& shown = session.state<ListingState>().shown;
  if (shown && (arguments.empty() || arguments == "+"))
    return {shown->file, shown->last + 1, shown->last + kListedLines};
  if (arguments.empty() || arguments == "+" || arguments == ".") return span_around(current_line(session));
  if (arguments == "-") {
    const LineSpan from = shown ? *shown : span_around(current_line(session));
    if (from.first == 1) throw Error("Already at the start of {}.", printable(from.file.base_name()));
    return {from.file, std::max<int64_t>(1, from.first - kListedLines), from.first - 1};
  }

  const SourceFile* file = shown ? &shown->file : nullptr;
  const size_t comma = range_comma(arguments);
  if (comma == arguments.npos) return span_around(line_named(session, arguments, file));
  const std::string_view from = trim(arguments.substr(0, comma)), to = trim(arguments.substr(comma + 1));
  if (from.empty()) {
    const SourceLine last = line_named(session, to, file);
    return {last.file, std::max<int64_t>(1, last.number - kListedLines + 1), last.number};
  }
  const SourceLine first = line_named(session, from, file);
  if (to.empty()) return {first.file, first.number, first.number + kListedLines - 1};
  const SourceLine last = line_named(session, to, &first.file);
  if (last.file != first.file) throw Error("The first and the last line are in different files.");
  if (last.number < first.number) throw Error("The last line comes before the first.");
  return {first.file, first.number, last.number};
}

Json list_source(Session& session, std::string_view arguments) {
  LineSpan span = span_to_list(session, arguments);
  const auto text = session.debugger().sources().read(span.file);
  const auto count = static_cast<int64_t>(text->lines.size());
  if (span.first > count) {
    throw Error("Line number {} out of range; \"{}\" has {}.", span.first, printable(span.file.base_name()),
                counted(count, "line"));
  }
  span.last = std::min(span.last, count);
  Json data{{"file", span.file.base_name()}, {"path", text->path.string()}, {"lines", Json::array()}};
  for (int64_t number = span.first; number <= span.last; ++number) {
    data["lines"].push_back({{"line", number}, {"text", text->lines[number - 1]}});
  }
  if (text->changed) add_warning_once(session, data, changed_warning(span.file));
  session.state<ListingState>().shown = span;
  return data;
}

std::string render_listing(const Json& data) {
  std::string text = warning_text(data);
  for (const Json& line : data["lines"]) text += source_line_text(line);
  return text;
}

Json show_line_addresses(Session& session, std::string_view arguments) {
  const std::vector<FoundSite> sites =
      arguments.empty() ? std::vector<FoundSite>{{&session.target().module(), session.target().frame().scope}}
                        : find_sites(session, read_location(session, arguments));
  Json places = Json::array();
  for (const FoundSite& site : sites) {
    line_of_site(site);
    places.push_back(place_data(site.module->symbols(), site.scope));
  }
  return {{"places", std::move(places)}};
}

std::string render_line_addresses(const Json& data) {
  std::string text;
  for (const Json& place : data["places"]) {
    text += fmt::format("Line {} of \"{}\" is at {}, in {}.\n", place.value("line", 0U),
                        styled(Style::kFile, printable(place.value("file", ""))),
                        styled(Style::kAddress, place.value("pc", "")),
                        styled(Style::kFunction, place.value("function", "")));
  }
  return text;
}

Json show_source_file(Session& session, std::string_view arguments) {
  if (!arguments.empty()) throw Error("This command takes no arguments.");
  const std::optional<LineSpan>& shown = session.state<ListingState>().shown;
  const SourceFile file = shown ? shown->file : current_line(session).file;
  Json data{{"path", file.path}};
  try {
    const auto text = session.debugger().sources().read(file);
    data.update({{"found", text->path.string()}, {"lines", text->lines.size()}, {"changed", text->changed}});
  } catch (const Error& error) {
    data["warning"] = error.what();
  }
  return data;
}

std::string render_source_file(const Json& data) {
  const std::string text =
      fmt::format("Current source file is {}\n", styled(Style::kFile, printable(data.value("path", ""))));
  if (!data.contains("found")) return text + warning_text(data);
  return fmt::format("{}Located in {}\nContains {}.\n{}", text,
                     styled(Style::kFile, printable(data.value("found", ""))), counted(data.value("lines", 0U), "line"),
                     data.value("changed", false) ? "It has changed since it was compiled.\n" : "");
}

}  // namespace

Json source_line_data(Session& session, const SourceLine& line) {
  Json data{{"line", line.number}};
  try {
    const auto text = session.debugger().sources().read(line.file);
    if (text->changed) add_warning_once(session, data, changed_warning(line.file));
    if (line.number <= text->lines.size()) data["text"] = text->lines[line.number - 1];
  } catch (const Error& error) {
    add_warning_once(session, data, error.what());
  }
  if (!data.contains("text")) data["path"] = line.file.path;
  return data;
}

std::string source_line_text(const Json& line) {
  const std::string text = line.value("text", "in " + printable(line.value("path", "")));
  return fmt::format("{}{}\t{}\n", warning_text(line), styled(Style::kDim, line["line"].dump()), text);
}

Json visit_selected_line(Session& session) {
  session.state<ListingState>().shown.reset();
  const std::optional<SourceLine> line = session.target().frame().source.line;
  return line ? source_line_data(session, *line) : Json();
}

std::vector<FoundSite> find_sites(Session& session, const control::Location& location) {
  const std::vector<control::Module*> modules = modules_to_search(session);
  if (modules.empty()) throw Error("No device code is loaded yet.");
  for (control::Module* module : modules) {
    std::vector<FoundSite> found;
    for (const symbols::Site& site : control::resolve(location, module->symbols()).sites)
      found.push_back({module, site.scope});
    if (!found.empty()) return found;
  }
  throw Error("There is no code for {}.{}", location.text(),
              miss_text(control::explain_miss(location, modules[0]->symbols())));
}

void add_source_commands(Table& table) {
  table.add(StopDetail{"source", visit_selected_line, source_line_text});
  table.add({.name = "list",
             .aliases = {"l"},
             .topic = Topic::kSource,
             .usage = "[LOCATION | FIRST,LAST | - | .]",
             .summary = "Show source lines.",
             .help =
                 "Alone, it shows ten lines around the selected frame's, and then the next ten each time. `-` shows\n"
                 "the ten before those, and `.` goes back to the frame. FIRST or LAST may be left out.",
             .repeat = Repeat::kWithoutArguments,
             .run = list_source,
             .render = render_listing,
             .complete = complete_location});
  table.add({.name = "info line",
             .topic = Topic::kSource,
             .usage = "[LOCATION]",
             .summary = "Show the instructions at which a breakpoint would stop, or the line of an instruction.",
             .run = show_line_addresses,
             .render = render_line_addresses,
             .complete = complete_location});
  table.add({.name = "info source",
             .topic = Topic::kSource,
             .summary = "Show where the current source file was compiled, and where it was found.",
             .run = show_source_file,
             .render = render_source_file});
}

}  // namespace warpstop::commands
