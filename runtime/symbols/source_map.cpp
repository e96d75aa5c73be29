#include "runtime/symbols/source_map.h"

#include <dwarf.h>

#include <algorithm>

#include "runtime/symbols/behaviour.h"
#include "runtime/symbols/mislabelled.h"
#include "runtime/symbols/numba.h"
#include "runtime/symbols/numba_fillers.h"
#include "support/error.h"

namespace warpstop::symbols {

using cubin::CodeAddress;

const LineTable& SourceMap::lines() {
  if (!lines_) lines_.emplace(cubin_);
  return *lines_;
}

bool SourceMap::has_entries() const {
  const std::optional<uint32_t> section = cubin_.find_section(".debug_info");
  return section && !cubin_.sections()[*section].data.empty() && cubin_.find_section(".nv_debug_info_reg_sass");
}

const DwarfEntries* SourceMap::entries() {
  if (!entries_ && has_entries()) entries_ = std::make_unique<DwarfEntries>(cubin_);
  return entries_.get();
}

bool SourceMap::is_optimized(uint32_t section) { return !has_entries() || entries()->scopes_at({section, 0}).empty(); }

const Flow& SourceMap::flow(uint32_t section) { return flows_.try_emplace(section, cubin_, section).first->second; }

PtxListing& SourceMap::ptx() {
  if (!ptx_) ptx_.emplace(cubin_);
  return *ptx_;
}

bool SourceMap::is_filler(uint32_t section, uint32_t number) {
  auto known = fillers_.find(section);
  if (known == fillers_.end()) known = fillers_.emplace(section, fillers_of(section)).first;
  return known->second[number];
}

std::vector<bool> SourceMap::fillers_of(uint32_t section) {
  if (is_optimized(section)) return std::vector<bool>(flow(section).size());
  const Die function = entries()->scopes_at({section, 0})[0];
  const bool is_python = is_from_numba(function);
  std::map<uint32_t, const SourceOutline*> tried;  // so that a missing file is looked for once
  const auto outline_of_file = [&](uint32_t file) {
    return tried.contains(file) || is_python ? tried[file] : tried[file] = outline(file);
  };
  std::vector<bool> fillers = find_fillers(flow(section), ptx(), section, runs(section), outline_of_file);
  if (is_python) {
    const std::shared_ptr<const SourceText> text = source_of(function);
    add_numba_fillers(*this, section, text ? std::span(text->lines) : std::span<const std::string>(), fillers);
  }
  return fillers;
}

bool SourceMap::only_fills(uint32_t section, const Run& run) {
  for (uint32_t offset = run.begin; offset < run.end; offset += kInstructionSize) {
    if (!is_filler(section, offset / kInstructionSize)) return false;
  }
  return true;
}

CodeAddress SourceMap::past_fillers(CodeAddress address) {
  const Flow& code = flow(address.section);
  const uint64_t call = run_at(address).levels[0].copy;
  for (uint32_t next = address.offset / kInstructionSize + 1; next < code.size(); ++next) {
    const CodeAddress after = address + kInstructionSize;
    if (!is_filler(address.section, next - 1) || code.starts_block(next) || run_at(after).levels[0].copy != call) break;
    address = after;
  }
  return address;
}

/// An inlined call has one range, though blocks of its callers may be laid out among its own. Their lines tell: a line
/// is of the function that was declared last before it.
bool SourceMap::is_callers_code(const std::vector<Die>& path, CodeAddress address) {
  const LineTable::Sequence* sequence = sequence_at(address);
  const Die& call = path.back();
  if (sequence == nullptr || !call.range()) return false;
  const LineTable::Row& row = std::ranges::upper_bound(sequence->rows, address.offset, {}, &LineTable::Row::offset)[-1];
  if (row.offset <= call.range()->begin || row.line == call.number(DW_AT_call_line)) return false;
  const auto declared = [&](const Die& function) {
    const uint64_t line = function.number(DW_AT_decl_line).value_or(0);
    return line <= row.line && file_of(function, DW_AT_decl_file) == row.file ? line : 0;
  };
  return std::ranges::any_of(path, [&](const Die& caller) { return declared(caller) > declared(call); });
}

std::vector<Die> SourceMap::scopes_at(CodeAddress address) {
  for (std::vector<uint64_t> excluded;;) {
    std::vector<Die> path = entries()->scopes_at(address, excluded), calls = path;
    std::erase_if(calls, [](const Die& scope) { return scope.tag() == DW_TAG_lexical_block; });
    if (calls.size() < 2 || !is_callers_code(calls, address)) return path;
    excluded.push_back(calls.back().offset());
  }
}

std::optional<uint32_t> SourceMap::file_of(const Die& die, unsigned attribute) {
  return lines().file_index(die.unit().number(DW_AT_stmt_list).value_or(0), die.number(attribute).value_or(0));
}

const SourceOutline* SourceMap::outline_of(const Die& die) {
  const std::optional<uint32_t> file = file_of(die, DW_AT_decl_file);
  return file ? outline(*file) : nullptr;
}

// An outline is kept once it is made: the file may be edited while its kernel is being debugged.
const SourceOutline* SourceMap::outline(uint32_t file) {
  if (const auto known = outlines_.find(file); known != outlines_.end()) return &known->second;
  const std::shared_ptr<const SourceText> text = source(file);
  return !text || text->resized ? nullptr : &outlines_.try_emplace(file, text->lines).first->second;
}

std::shared_ptr<const SourceText> SourceMap::source_of(const Die& die) {
  const std::optional<uint32_t> file = file_of(die, DW_AT_decl_file);
  return file ? source(*file) : nullptr;
}

void SourceMap::note_unchecked(const Die& variable) {
  const std::optional<uint32_t> file = file_of(variable, DW_AT_decl_file);
  if (sources_ && file) sources_->on_unchecked_variables(lines().files()[*file]);
}

std::shared_ptr<const SourceText> SourceMap::source(uint32_t file) {
  try {
    return sources_ ? sources_->read(lines().files()[file]) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

std::map<uint32_t, std::vector<Level>> SourceMap::corrections(uint32_t section) {
  std::map<uint32_t, std::vector<Level>> right;
  if (!lines().sequences().contains(section) || !is_optimized(section)) return right;
  const PtxListing::Code& code = ptx().code(section);
  for (const auto& [number, owner] : find_borrowed_lines(flow(section), code))
    right[number * kInstructionSize] = levels_at({section, owner * kInstructionSize});

  const auto is_python = [](const SourceFile& file) { return file.path.ends_with(".py"); };
  if (std::ranges::none_of(lines().files(), is_python)) return right;
  for (uint32_t number = 0; number < code.lines.size(); ++number) {
    const uint32_t drift = assembly_line_drift(code, number);
    if (drift == 0) continue;
    std::vector<Level> levels = levels_at({section, number * kInstructionSize});
    if (levels[0].line <= drift || !is_python(lines().files()[levels[0].file])) continue;
    levels[0].line -= drift;
    right[number * kInstructionSize] = std::move(levels);
  }
  return right;
}

const std::vector<Run>& SourceMap::runs(uint32_t section) {
  if (const auto known = runs_.find(section); known != runs_.end()) return known->second;
  if (section >= cubin_.sections().size() || !cubin_.sections()[section].is_code()) {
    throw Error("section {} of the cubin holds no code", section);
  }
  std::vector<Run> runs;
  const std::map<uint32_t, std::vector<Level>> corrected = corrections(section);
  std::vector<uint32_t> edges = boundaries(section);
  for (const auto& [offset, levels] : corrected) edges.insert(edges.end(), {offset, offset + kInstructionSize});
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  for (size_t i = 0; i + 1 < edges.size(); ++i) {
    const auto correction = corrected.find(edges[i]);
    std::vector<Level> levels = correction != corrected.end() ? correction->second : levels_at({section, edges[i]});
    if (runs.empty() || runs.back().levels != levels) runs.push_back({edges[i], 0, std::move(levels)});
    runs.back().end = edges[i + 1];
  }
  return runs_[section] = std::move(runs);
}

const Run& SourceMap::run_at(CodeAddress address) {
  const std::vector<Run>& all = runs(address.section);
  const auto found = std::ranges::upper_bound(all, address.offset, {}, &Run::end);
  if (found == all.end()) throw Error("offset {:#x} is past the end of the code", address.offset);
  return *found;
}

CodeAddress SourceMap::function_start(CodeAddress address) const {
  const cubin::Symbol* function = cubin_.function_at(address);
  return function == nullptr ? CodeAddress{address.section, 0} : function->address();
}

CodeAddress SourceMap::body_start(CodeAddress address) {
  const CodeAddress start = function_start(address);
  const auto known = bodies_.find(start);
  return known != bodies_.end() ? known->second : bodies_[start] = find_body(start);
}

// A function's first row holds its prologue.
CodeAddress SourceMap::find_body(CodeAddress start) {
  const LineTable::Sequence* sequence = sequence_at(start);
  if (sequence == nullptr || run_at(start).levels[0].line == 0) return start;
  const auto second = std::ranges::upper_bound(sequence->rows, start.offset, {}, &LineTable::Row::offset);
  const bool has_second = second != sequence->rows.end() && function_start({start.section, second->offset}) == start;
  const CodeAddress body = has_second ? CodeAddress{start.section, second->offset} : start;
  // The first row may do the body's work too, and no thread may get round the breakpoint.
  const auto first_of = [&](CodeAddress at, bool (*wanted)(const Behaviour&)) {
    while (at < body && !wanted(behaviour_at(cubin_, at))) at = at + kInstructionSize;
    return at;
  };
  if (is_optimized(start.section)) {
    return first_of(start,
                    [](const Behaviour& next) { return next.is_jump || next.weight != Behaviour::Weight::kSetUp; });
  }
  const CodeAddress set_up{start.section, ptx().prologue_end(start.section).value_or(body.offset)};
  const bool branches = first_of(set_up, [](const Behaviour& next) { return next.is_jump || next.is_call; }) < body;
  return !has_second || branches ? set_up : body;
}

/// Every offset at which the frames may change, from 0 to the end of the section, in any order.
std::vector<uint32_t> SourceMap::boundaries(uint32_t section) {
  const auto size = static_cast<uint32_t>(cubin_.sections()[section].data.size() / kInstructionSize * kInstructionSize);
  std::vector<uint32_t> edges{0, size};
  for (const cubin::Symbol& symbol : cubin_.symbols()) {
    if (symbol.is_function() && symbol.section() == section) edges.push_back(symbol.address().offset);
  }
  for (auto [at, end] = lines().sequences().equal_range(section); at != end; ++at) {
    for (const LineTable::Row& row : at->second.rows) edges.push_back(row.offset);
    edges.push_back(at->second.end);
  }
  if (has_entries()) {
    for (const CodeRange& range : entries()->inlined_ranges(section))
      edges.insert(edges.end(), {range.begin, range.end});
  }
  std::erase_if(edges, [&](uint32_t edge) { return edge > size || edge % kInstructionSize != 0; });
  return edges;
}

const LineTable::Sequence* SourceMap::sequence_at(CodeAddress address) {
  for (auto [at, end] = lines().sequences().equal_range(address.section); at != end; ++at) {
    if (at->second.rows[0].offset <= address.offset && address.offset < at->second.end) return &at->second;
  }
  return nullptr;
}

std::vector<Level> SourceMap::levels_at(CodeAddress address) {
  const cubin::Symbol* function = cubin_.function_at(address);
  const std::string_view symbol = function == nullptr ? "" : function->name;
  const LineTable::Sequence* sequence = sequence_at(address);
  if (sequence == nullptr) return {{symbol}};
  const LineTable::Row* row =
      &std::ranges::upper_bound(sequence->rows, address.offset, {}, &LineTable::Row::offset)[-1];
  // The compiler's helpers follow a kernel in its section and have no rows: its last one is not theirs.
  if (row->offset < function_start(address).offset) return {{symbol}};

  std::vector<Level> levels;
  for (; row->caller != 0; row = &sequence->rows[row->caller - 1]) {
    if (levels.size() == DwarfEntries::kDeepest) throw Error("calls are inlined more than {} deep", levels.size());
    levels.push_back({row->inlined, row->file, row->line});
  }
  levels.push_back({symbol, row->file, row->line});
  if (levels.size() == 1 && has_entries()) add_inlined_entries(address, {address.section, row->offset}, levels);
  return levels;
}

/// `levels` starts as the real function with the innermost line. Each inlined call takes that line over, and leaves
/// its caller the line of the call.
void SourceMap::add_inlined_entries(CodeAddress address, CodeAddress row, std::vector<Level>& levels) {
  const auto calls_at = [&](CodeAddress at) {
    std::vector<Die> scopes = scopes_at(at);
    std::erase_if(scopes, [](const Die& scope) { return scope.tag() != DW_TAG_inlined_subroutine; });
    return scopes;
  };
  const std::vector<Die> calls = calls_at(address);
  if (calls.empty()) return;
  for (const Die& call : calls) {
    const Level callee{call.symbol(), levels[0].file, levels[0].line, call.offset()};
    set_line(levels[0], call, DW_AT_call_file, DW_AT_call_line);
    levels.insert(levels.begin(), callee);
  }
  // An inlined call can begin before its first row. The line there is another function's, so it gets its declaration's.
  const std::vector<Die> owners = calls_at(row);
  const bool is_callers =
      levels[0].file == levels[1].file && levels[0].line == levels[1].line && levels[0].symbol != levels[1].symbol;
  if (is_callers || owners.empty() || owners.back().symbol() != levels[0].symbol) {
    set_line(levels[0], calls.back(), DW_AT_decl_file, DW_AT_decl_line);
  }
}

void SourceMap::set_line(Level& level, const Die& die, unsigned file_attribute, unsigned line_attribute) {
  const std::optional<uint32_t> file = file_of(die, file_attribute);
  level.file = file.value_or(0);
  level.line = file ? static_cast<uint32_t>(die.number(line_attribute).value_or(0)) : 0;
}

}  // namespace warpstop::symbols
