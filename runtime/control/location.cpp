#include "runtime/control/location.h"

#include <algorithm>
#include <cctype>

#include "instrumentation/sass/instruction.h"
#include "runtime/control/kernel_patterns.h"
#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::control {
namespace {

bool starts_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

std::string_view unquoted(std::string_view text) {
  text = trim(text);
  const bool quoted =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.find(text[0], 1) + 1 == text.size();
  return quoted ? text.substr(1, text.size() - 2) : text;
}

Location line_location(std::string_view file, std::string_view line) {
  const auto number = static_cast<uint32_t>(parse_number(trim(line), "A line number"));
  if (number == 0) throw Error("Line numbers start at 1.");
  return {Location::Kind::kLine, std::string(unquoted(file)), number};
}

Location offset_location(std::string_view function, std::string_view offset) {
  const auto bytes = static_cast<uint32_t>(parse_number(trim(offset), "An offset"));
  if (bytes % sass::kInstructionSize != 0) {
    throw Error("No instruction starts at offset {:#x}: each takes {} bytes.", bytes, sass::kInstructionSize);
  }
  if (trim(function).empty() || starts_with_digit(function)) throw Error("An offset needs a function: NAME+0xOFFSET.");
  return {Location::Kind::kOffset, std::string(unquoted(function)), bytes};
}

/// The position of the colon in `file:line`; not of one in `::`.
size_t lone_colon(std::string_view text) {
  const size_t colon = text.rfind(':');
  return colon != std::string_view::npos && colon > 0 && text[colon - 1] == ':' ? std::string_view::npos : colon;
}

std::vector<symbols::Site> offset_sites(const Location& location, const symbols::Symbols& symbols) {
  std::vector<symbols::Site> sites;
  for (const cubin::CodeAddress entry : symbols.find_entries(location.name)) {
    const cubin::Symbol* function = symbols.cubin().function_at(entry);
    if (function != nullptr && location.number < function->entry.st_size) sites.push_back({{entry + location.number}});
  }
  return sites;
}

std::vector<symbols::Site> function_sites(const std::string& name, const symbols::Symbols& symbols) {
  if (!is_kernel_pattern(name)) return symbols.find_function(name);
  std::vector<symbols::Site> sites;
  for (const cubin::Symbol* kernel : symbols.cubin().kernel_symbols()) {
    if (matches_kernel(name, kernel->name))
      std::ranges::copy(symbols.find_function(kernel->name), std::back_inserter(sites));
  }
  return sites;
}

Miss explain_line_miss(const Location& location, const symbols::Symbols& symbols) {
  if (symbols.level() == symbols::DebugLevel::kNone)
    return {"Some code has no line table: build with -lineinfo or -G."};
  Miss miss;
  if (symbols.find_files(location.name).empty()) {
    std::vector<std::string> names;
    for (const symbols::SourceFile& file : symbols.files()) names.push_back(file.base_name());
    for (const std::string& name : near_names(symbols::SourceFile{location.name}.base_name(), names)) {
      miss.near.push_back(fmt::format("{}:{}", name, location.number));
    }
    return miss;
  }
  miss.reason = fmt::format("Line {} has no code.", location.number);
  for (const uint32_t line : symbols.lines_near(location.name, location.number)) {
    miss.near.push_back(fmt::format("{}:{}", location.name, line));
  }
  return miss;
}

}  // namespace

Location Location::parse(std::string_view text) {
  text = unquoted(text);
  if (is_kernel_pattern(text) && lone_colon(text) == std::string_view::npos)
    return {Kind::kFunction, std::string(text)};
  const bool starred = text.starts_with('*');
  text = trim(text.substr(starred ? 1 : 0));
  if (text.empty()) throw Error("A location is needed: FILE:LINE, FUNCTION or FUNCTION+0xOFFSET.");
  if (const size_t colon = lone_colon(text); colon != std::string_view::npos && !starred) {
    return line_location(text.substr(0, colon), text.substr(colon + 1));
  }
  if (const size_t plus = text.rfind('+');
      plus != std::string_view::npos && starts_with_digit(trim(text.substr(plus + 1)))) {
    return offset_location(text.substr(0, plus), text.substr(plus + 1));
  }
  if (starred) return offset_location(text, "0");
  return starts_with_digit(text) ? line_location("", text) : Location{Kind::kFunction, std::string(text)};
}

std::string Location::text() const {
  std::string shown = printable(name);
  if (kind == Kind::kFunction) return shown;
  return kind == Kind::kOffset ? fmt::format("{}+{:#x}", shown, number) : fmt::format("{}:{}", shown, number);
}

Resolution resolve(const Location& location, const symbols::Symbols& symbols) {
  if (location.kind == Location::Kind::kFunction) return {function_sites(location.name, symbols)};
  if (location.kind == Location::Kind::kOffset) return {offset_sites(location, symbols)};
  Resolution found{symbols.find_line(location.name, location.number)};
  if (found.sites.empty()) found.moved_to_line = symbols.next_line_with_code(location.name, location.number);
  if (found.moved_to_line) found.sites = symbols.find_line(location.name, *found.moved_to_line);
  return found;
}

Miss explain_miss(const Location& location, const symbols::Symbols& symbols) {
  if (location.kind == Location::Kind::kLine) return explain_line_miss(location, symbols);
  if (is_kernel_pattern(location.name)) return {"No kernel fits the pattern."};
  if (!symbols.find_entries(location.name).empty()) return {"The offset is past the end of the function."};
  if (!symbols.find_function(location.name).empty()) return {"The function is always inlined, so it has no offsets."};
  return {"", near_names(location.name, symbols.function_names())};
}

}  // namespace warpstop::control
