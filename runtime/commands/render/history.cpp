// What lines did, and the chain that made a value.
#include <algorithm>

#include "runtime/commands/render/render.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

std::string notes_text(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += note + '\n';
  return text;
}

std::string line_or_pc(const api::Place& place) { return place.line ? line_text(place) : function_text(place.pc); }

std::string instruction_rows(const api::ValueLog& log, bool with_lines) {
  Rows rows;
  for (const api::LineValues& line : log.lines) {
    for (const api::Operation& operation : line.operations) {
      std::vector<std::string>& row = rows.emplace_back(1, styled(Style::kAddress, function_text(operation.place.pc)));
      if (with_lines) row.push_back(line_text(operation.place));
      std::vector<std::string> written;
      for (const api::Value& each : operation.registers.value_or(std::vector<api::Value>()))
        written.push_back(fmt::format("{}={}", each.name.value_or(""), each.value));
      row.push_back(written.empty() ? operation.text : fmt::format("{}  [{}]", operation.text, comma_list(written)));
    }
  }
  return columns(rows);
}

/// A link that is the only one beneath its parent goes on in the same column. Several each begin with a dash.
std::vector<std::string> link_indents(const std::vector<api::Operation>& links) {
  std::vector<std::string> leads, margins;
  for (const api::Operation& link : links) {
    const bool has_parent = link.parent && *link.parent < margins.size();
    const std::string margin = has_parent ? margins[*link.parent] : "";
    const bool has_siblings = std::ranges::count(links, link.parent, &api::Operation::parent) > 1;
    leads.push_back(has_siblings ? margin + "- " : margin);
    margins.push_back(has_siblings ? margin + "  " : margin);
  }
  return leads;
}

}  // namespace

std::string text_of(const api::ListValues& request, const api::ValueLog& log) {
  const auto has_line = [](const api::LineValues& line) { return line.place.line.has_value(); };
  const bool has_lines = std::ranges::any_of(log.lines, has_line);
  if (request.instructions || !std::ranges::any_of(log.lines, [](const auto& line) { return line.source.has_value(); }))
    return instruction_rows(log, has_lines) + notes_text(log.notes);
  const bool has_files =
      std::ranges::any_of(log.lines, [&](auto& line) { return line.place.path != log.lines[0].place.path; });
  std::string text;
  const api::Place* before = nullptr;
  for (const api::LineValues& line : log.lines) {
    if (has_files && line.place.file && (before == nullptr || before->path != line.place.path))
      text += fmt::format("In {}:\n", styled(Style::kFile, printable(*line.place.file)));
    if (before == nullptr || !request.location)
      text += line.source ? text_of(*line.source) : line_or_pc(line.place) + '\n';
    if (request.location && log.lines.size() > 1)
      text += line.pass ? fmt::format("\t  pass {}:\n", *line.pass) : "\t  a pass:\n";
    if (line.omitted > 0) text += fmt::format("\t    ({} before these)\n", counted(line.omitted, "operation"));
    for (const api::Operation& operation : line.operations) text += fmt::format("\t    {}\n", operation.text);
    before = &line.place;
  }
  return text + notes_text(log.notes);
}

std::string text_of(const api::Explanation& explanation) {
  const std::vector<std::string> indents = link_indents(explanation.links);
  Rows rows;
  for (size_t i = 0; i < indents.size(); ++i) {
    const api::Operation& link = explanation.links[i];
    const std::string by = link.by ? fmt::format(", in thread {}", coordinates_text(link.by->thread)) : "";
    rows.push_back({"  " + line_or_pc(link.place), indents[i] + link.text + by});
  }
  std::string text = explanation.subject + '\n' + columns(rows);
  if (!explanation.further.empty())
    text += fmt::format("More links lead back to {}.\n", comma_list(explanation.further));
  return text + notes_text(explanation.notes);
}

}  // namespace warpstop::commands
