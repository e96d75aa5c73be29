#include "tools/cli/findings/suppressions_file.h"

#include <fnmatch.h>

#include <algorithm>

#include "runtime/commands/parse/arguments.h"
#include "runtime/debugger/breakpoints/location.h"
#include "support/cpp_names.h"
#include "support/text.h"
#include "support/words.h"
#include "tools/cli/findings/library_bugs.h"

namespace warpstop::cli {
namespace {

using api::LocationKind;

std::string_view without_remark(std::string_view line) {
  return trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

/// The kinds may have spaces after their commas.
std::string take_kind_list(std::string_view& text) {
  std::string list(take_word(text));
  while (list.ends_with(',') && !text.empty()) list += take_word(text);
  return list;
}

api::Location suppressed_location(std::string_view text) {
  api::Location place = commands::parse_location(text);
  if (const auto [file, name] = api::split_file(place.name); place.kind == LocationKind::kFunction && !file.empty()) {
    throw Error("A line number must follow the file's name, not \"{}\".", printable(name));
  }
  if (place.name.empty() || (place.kind == LocationKind::kLine && place.number == 0)) {
    throw Error("An entry is a kind and a place: FILE:LINE, FUNCTION or FUNCTION+0xOFFSET.");
  }
  return place;
}

bool is_named_by(const api::Location& wanted, const api::Place& place) {
  if (wanted.kind == LocationKind::kOffset) return api::location_of({place.pc}) == wanted;
  if (wanted.kind == LocationKind::kFunction) {
    if (wanted.name == shortened(place.function)) return true;
    const std::string untemplated = place.function.substr(0, place.function.find('<'));
    return fnmatch(wanted.name.c_str(), place.function.c_str(), 0) == 0 || wanted.name == untemplated;
  }
  const std::string path = std::filesystem::path(place.path.value_or("")).lexically_normal();
  const std::string name = std::filesystem::path(wanted.name).lexically_normal();
  return place.line == wanted.number && (path == name || path.ends_with('/' + name));
}

bool is_named_by(const api::Location& wanted, const Bug& bug) {
  const auto fits = [&](const api::Place& place) { return is_named_by(wanted, place); };
  if (std::ranges::any_of(bug.places, fits) || std::ranges::any_of(bug.callers, fits)) return true;
  return wanted.kind == LocationKind::kFunction &&
         debugger::matches_kernel(wanted.name, bug.kernels.empty() ? "" : bug.kernels.front().symbol);
}

}  // namespace

void SuppressionList::add(const commands::Script& lines) {
  for (const commands::ScriptLine& line : lines) {
    const std::string_view whole = without_remark(line.text);
    try {
      std::string_view rest = whole;
      const std::string kinds = take_kind_list(rest);
      const api::Location place = suppressed_location(rest);
      entries_.push_back({parse_bug_kinds(kinds, BugKind::kFault), place, line.origin, printable(whole)});
    } catch (const Error& error) {
      throw Error("{}: {}", line.origin, error.what());
    }
  }
}

api::Text SuppressionList::find(const Bug& bug) {
  api::Text first;
  for (Entry& entry : entries_) {
    if (std::ranges::count(entry.kinds, bug.kind) == 0 || !is_named_by(entry.place, bug)) continue;
    entry.used = true;
    if (!first) first = entry.origin;
  }
  return first ? first : library_bug_text(bug);
}

std::vector<std::string> SuppressionList::unused() const {
  std::vector<std::string> lines;
  for (const Entry& entry : entries_) {
    if (!entry.used) lines.push_back(fmt::format("{}: {}", entry.origin, entry.text));
  }
  return lines;
}

}  // namespace warpstop::cli
