#include "runtime/symbols/sites.h"

#include <dwarf.h>

#include <algorithm>
#include <set>
#include <span>

#include "runtime/symbols/names.h"
#include "runtime/symbols/paths.h"
#include "runtime/symbols/unrolling.h"

namespace warpstop::symbols {
namespace {

/// Of sites at one address, as a recursive template gives, the innermost is kept.
std::vector<Site> in_address_order(std::vector<Site> sites) {
  std::ranges::sort(sites, {}, &Site::scope);
  const auto same_address = [](const Site& left, const Site& right) {
    return left.scope.address == right.scope.address;
  };
  sites.erase(std::unique(sites.begin(), sites.end(), same_address), sites.end());
  return sites;
}

bool is_function_with_code(const cubin::Cubin& cubin, const cubin::Symbol& symbol) {
  const cubin::Section& section = cubin.sections()[symbol.section()];
  return symbol.is_function() && section.is_code() && symbol.entry.st_value < section.data.size();
}

/// Nothing in the code parts the trips of a one-line loop body that is unrolled completely. It shows only in that the
/// source has more loops around the line than the code has. `depth` counts the line's frame and its callers.
bool has_lost_its_loop(SourceMap& map, uint32_t section, const std::vector<uint32_t>& instructions, size_t depth) {
  size_t in_source = 0;
  bool is_whole_body = false;
  for (const Level& level : std::span(map.run_at({section, instructions[0] * kInstructionSize}).levels).last(depth)) {
    const SourceOutline* source = level.line == 0 ? nullptr : map.outline(level.file);
    if (source == nullptr) continue;
    is_whole_body = is_whole_body || source->is_whole_loop_body(level.line);
    in_source += source->loops_around(level.line);
  }
  const auto keeps_loops = [&](uint32_t number) { return map.flow(section).loops_around(number) >= in_source; };
  return is_whole_body && std::ranges::none_of(instructions, keeps_loops);
}

}  // namespace

std::vector<bool> SiteFinder::files_named(std::string_view file) {
  std::vector<bool> named;
  for (const SourceFile& candidate : map_.lines().files()) named.push_back(names_path(file, candidate.path));
  return named;
}

std::vector<uint32_t> SiteFinder::sections_with(const RowTest& wanted) {
  std::vector<uint32_t> sections;
  for (const auto& [section, sequence] : map_.lines().sequences()) {
    if (!sections.empty() && sections.back() == section) continue;
    if (std::ranges::any_of(sequence.rows, wanted)) sections.push_back(section);
  }
  return sections;
}

/// Each inlined copy, known by the calls that lead to it, gets sites of its own.
void SiteFinder::add_sites(uint32_t section, const LevelTest& wanted, bool inlined_only, std::vector<Site>& sites) {
  std::map<std::vector<Level>, std::vector<uint32_t>> copies;
  for (const Run& run : map_.runs(section)) {
    for (auto level = run.levels.begin(); level != run.levels.end() - (inlined_only ? 1 : 0); ++level) {
      if (!wanted(*level)) continue;
      std::vector<Level> copy(level, run.levels.end());
      copy[0].file = copy[0].line = 0;
      std::vector<uint32_t>& instructions = copies[copy];
      for (uint32_t number = run.begin / kInstructionSize; number < run.end / kInstructionSize; ++number) {
        if (!map_.is_filler(section, number)) instructions.push_back(number);
      }
    }
  }
  for (auto& [copy, instructions] : copies) {
    if (instructions.empty()) continue;
    // The line that a function is declared on stands for the function, as in gdb. An optimized function may have no
    // prologue, and begin with a line that does work.
    const CodeAddress first{section, instructions[0] * kInstructionSize};
    const auto sets_up = [&](uint32_t number) { return map_.flow(section).only_tidies(number, number + 1); };
    if (copy.size() == 1 && first == map_.function_start(first) && first != map_.body_start(first) &&
        (!map_.is_optimized(section) || std::ranges::all_of(instructions, sets_up))) {
      sites.push_back(at_body_start(first));
      continue;
    }
    for (const Flow::Start& start : starts_of(section, instructions, copy.size())) {
      const CodeAddress address{section, start.number * kInstructionSize};
      const auto inline_level = static_cast<unsigned>(map_.run_at(address).levels.size() - copy.size());
      sites.push_back({{address, inline_level}, start.guard, start.several_trips});
    }
  }
}

std::vector<Flow::Start> SiteFinder::starts_of(uint32_t section, const std::vector<uint32_t>& instructions,
                                               size_t depth) {
  if (!map_.is_optimized(section)) return map_.flow(section).starts_of(instructions, false);
  const auto level_of = [&](uint32_t number) {
    const std::vector<Level>& levels = map_.run_at({section, number * kInstructionSize}).levels;
    return levels.size() < depth ? Level{} : levels[levels.size() - depth];
  };
  const Level own = level_of(instructions[0]);
  const auto is_later = [&](uint32_t number) {
    const Level other = level_of(number);
    return other.symbol == own.symbol && other.file == own.file && other.line > own.line;
  };
  std::vector<Flow::Start> starts =
      starts_of_trips(map_.flow(section), map_.ptx().code(section), instructions, is_later);
  if (!starts.empty() && std::ranges::none_of(starts, &Flow::Start::several_trips))
    starts[0].several_trips = has_lost_its_loop(map_, section, instructions, depth);
  return starts;
}

Site SiteFinder::at_body_start(CodeAddress function) {
  const CodeAddress body = map_.body_start(function);
  return {{body, static_cast<unsigned>(map_.run_at(body).levels.size() - 1)}};
}

std::vector<Site> SiteFinder::find_line(std::string_view file, uint32_t line) {
  const std::vector<bool> named = files_named(file);
  // In a -G build, a line that is nothing but an inlined call has no row.
  const bool any_line = map_.has_entries();
  const auto holds_line = [&](const LineTable::Row& row) { return named[row.file] && (any_line || row.line == line); };
  const auto is_line = [&](const Level& level) { return level.line != 0 && level.line == line && named[level.file]; };
  std::vector<Site> sites;
  for (const uint32_t section : sections_with(holds_line)) add_sites(section, is_line, false, sites);
  return in_address_order(std::move(sites));
}

std::map<std::string_view, std::vector<uint32_t>> SiteFinder::lines_by_function(std::string_view file) {
  const std::vector<bool> named = files_named(file);
  std::map<std::string_view, std::vector<uint32_t>> lines;
  for (const uint32_t section : sections_with([&](const LineTable::Row& row) { return named[row.file]; })) {
    for (const Run& run : map_.runs(section)) {
      const uint32_t first = run.begin / kInstructionSize;
      if (!map_.flow(section).is_reachable(first) || map_.only_fills(section, run)) continue;
      for (const Level& level : run.levels) {
        if (level.line != 0 && named[level.file]) lines[level.symbol].push_back(level.line);
      }
    }
  }
  return lines;
}

std::vector<uint32_t> SiteFinder::lines_near(std::string_view file, uint32_t line) {
  std::set<uint32_t> all;
  for (const auto& [symbol, lines] : lines_by_function(file)) all.insert(lines.begin(), lines.end());
  std::vector<uint32_t> near;
  if (const auto at = all.lower_bound(line); at != all.begin()) near.push_back(*std::prev(at));
  if (const auto after = all.upper_bound(line); after != all.end()) near.push_back(*after);
  return near;
}

std::optional<uint32_t> SiteFinder::next_line_with_code(std::string_view file, uint32_t line) {
  std::optional<uint32_t> next;
  for (const auto& [symbol, lines] : lines_by_function(file)) {
    if (std::ranges::min(lines) > line) continue;
    for (const uint32_t candidate : lines) {
      if (candidate > line && (!next || candidate < *next)) next = candidate;
    }
  }
  return next;
}

std::vector<CodeAddress> SiteFinder::find_entries(std::string_view name) const {
  std::set<CodeAddress> entries;
  for (const cubin::Symbol& symbol : map_.cubin().symbols()) {
    if (is_function_with_code(map_.cubin(), symbol) && names_symbol(name, symbol.name))
      entries.insert(symbol.address());
  }
  return {entries.begin(), entries.end()};
}

std::vector<Site> SiteFinder::find_function(std::string_view name) {
  std::vector<Site> sites;
  for (const CodeAddress entry : find_entries(name)) sites.push_back(at_body_start(entry));

  std::map<const char*, bool> verdicts;  // rows share their names' storage
  const auto is_named = [&](std::string_view symbol) {
    const auto [verdict, is_new] = verdicts.emplace(symbol.data(), false);
    if (is_new) verdict->second = !symbol.empty() && names_symbol(name, symbol);
    return verdict->second;
  };
  const auto is_abstract_function = [&](const Die& die) {
    return die.tag() == DW_TAG_subprogram && die.number(DW_AT_inline) && is_named(die.symbol());
  };
  const bool anywhere = map_.has_entries() && std::ranges::any_of(map_.entries()->top_level(), is_abstract_function);
  for (const uint32_t section : sections_with([&](const auto& row) { return anywhere || is_named(row.inlined); })) {
    add_sites(
        section, [&](const Level& level) { return is_named(level.symbol); }, true, sites);
  }
  return in_address_order(std::move(sites));
}

std::vector<std::string> SiteFinder::function_names() {
  std::set<std::string_view> symbols;
  for (const cubin::Symbol& symbol : map_.cubin().symbols()) {
    if (is_function_with_code(map_.cubin(), symbol)) symbols.insert(symbol.name);
  }
  for (const auto& [section, sequence] : map_.lines().sequences()) {
    for (const LineTable::Row& row : sequence.rows) symbols.insert(row.inlined);
  }
  if (map_.has_entries()) {
    for (const Die& die : map_.entries()->top_level()) {
      if (die.tag() == DW_TAG_subprogram && die.number(DW_AT_inline)) symbols.insert(die.symbol());
    }
  }
  std::set<std::string> names;
  for (const std::string_view symbol : symbols) names.insert(Name::of_symbol(symbol).plain());
  names.erase("");
  return {names.begin(), names.end()};
}

std::vector<CodeAddress> SiteFinder::line_starts(uint32_t section) {
  std::vector<CodeAddress> starts;
  const Flow& flow = map_.flow(section);
  for (const Run& run : map_.runs(section)) {
    if (run.levels[0].line == 0) continue;
    const uint32_t begin = std::max(run.begin, map_.body_start({section, run.begin}).offset);
    const auto is_elsewhere = [&](uint32_t from) {
      return map_.run_at({section, from * kInstructionSize}).levels != run.levels;
    };
    bool entered = true;
    for (uint32_t number = begin / kInstructionSize; number < run.end / kInstructionSize; ++number) {
      if (number * kInstructionSize != begin && flow.starts_block(number)) {
        entered = std::ranges::any_of(flow.predecessors(number), is_elsewhere) &&
                  !flow.only_tidies(number, run.end / kInstructionSize);
      }
      if (!entered || !flow.is_reachable(number) || map_.is_filler(section, number)) continue;
      starts.push_back({section, number * kInstructionSize});
      entered = false;
    }
  }
  return starts;
}

}  // namespace warpstop::symbols
