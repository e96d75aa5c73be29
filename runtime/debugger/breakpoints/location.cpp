#include "runtime/debugger/breakpoints/location.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "runtime/debugger/breakpoints/function_regex.h"
#include "runtime/symbols/names.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

std::vector<symbols::Site> offset_sites(const Location& location, const symbols::Symbols& symbols) {
  std::vector<symbols::Site> sites;
  for (const cubin::CodeAddress entry : symbols.find_entries(location.name)) {
    const cubin::Symbol* function = symbols.cubin().function_at(entry);
    const auto offset = static_cast<uint32_t>(location.number);
    if (function != nullptr && offset < function->entry.st_size) sites.push_back({{entry + offset}});
  }
  return sites;
}

std::vector<symbols::Site> function_sites(const std::string& name, const symbols::Symbols& symbols) {
  if (!api::is_kernel_pattern(name)) return symbols.find_function(name);
  std::vector<symbols::Site> sites;
  for (const cubin::Symbol* kernel : symbols.cubin().kernel_symbols()) {
    if (matches_kernel(name, kernel->name))
      std::ranges::copy(symbols.find_function(kernel->name), std::back_inserter(sites));
  }
  return sites;
}

std::vector<symbols::Site> regex_sites(const std::string& pattern, const symbols::Symbols& symbols) {
  std::map<symbols::Scope, symbols::Site> by_scope;  // two names may stand for one function
  for (const std::string& name : FunctionRegex(pattern).functions_in(symbols)) {
    for (const symbols::Site& site : symbols.find_function(name)) by_scope.emplace(site.scope, site);
  }
  std::vector<symbols::Site> sites;
  sites.reserve(by_scope.size());
  for (const auto& [scope, site] : by_scope) sites.push_back(site);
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

bool matches_kernel(const std::string& pattern, std::string_view kernel) {
  if (symbols::names_symbol(pattern, kernel)) return true;
  const symbols::FunctionName name = symbols::FunctionName::of(kernel);
  const auto fits = [&](const std::string& text) { return fnmatch(pattern.c_str(), text.c_str(), 0) == 0; };
  return fits(name.qualified) || fits(name.plain()) || fits(std::string(kernel));
}

bool matches_any(const std::vector<std::string>& patterns, std::string_view kernel) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_kernel(pattern, kernel); });
}

std::vector<symbols::Site> sites_in_file(std::vector<symbols::Site> sites, std::string_view file,
                                         const symbols::Symbols& symbols) {
  if (file.empty()) return sites;
  const std::vector<symbols::SourceFile> files = symbols.find_files(file);
  std::erase_if(sites, [&](const symbols::Site& site) {
    const auto line = symbols.frames_at(site.scope.address).at(site.scope.inline_level).line;
    return !line || std::ranges::count(files, line->file) == 0;
  });
  return sites;
}

Resolution resolve(const Location& location, const symbols::Symbols& symbols) {
  if (location.kind == api::LocationKind::kFunction) {
    const auto [file, name] = api::split_file(location.name);
    return {sites_in_file(function_sites(std::string(name), symbols), file, symbols)};
  }
  if (location.kind == api::LocationKind::kOffset) return {offset_sites(location, symbols)};
  if (location.kind == api::LocationKind::kRegex) return {regex_sites(location.name, symbols)};
  Resolution found{symbols.find_line(location.name, location.number)};
  if (found.sites.empty()) found.moved_to_line = symbols.next_line_with_code(location.name, location.number);
  if (found.moved_to_line) found.sites = symbols.find_line(location.name, *found.moved_to_line);
  return found;
}

Miss explain_miss(const Location& location, const symbols::Symbols& symbols) {
  if (location.kind == api::LocationKind::kLine) return explain_line_miss(location, symbols);
  if (location.kind == api::LocationKind::kRegex) return {"No function fits the regular expression."};
  if (!api::split_file(location.name).first.empty()) return {"No line table puts such a function into that file."};
  if (api::is_kernel_pattern(location.name)) return {"No kernel fits the pattern."};
  if (!symbols.find_entries(location.name).empty()) return {"The offset is past the end of the function."};
  if (!symbols.find_function(location.name).empty()) return {"The function is always inlined, so it has no offsets."};
  return {"", near_names(location.name, symbols.function_names())};
}

}  // namespace warpstop::debugger
