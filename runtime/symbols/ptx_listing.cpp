#include "runtime/symbols/ptx_listing.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "instrumentation/sass/instruction.h"
#include "support/words.h"

namespace warpstop::symbols {
namespace {

constexpr std::string_view kPtxPunctuation = " \t,{}[]()|!";

void add_ptx_operands(std::string_view text, std::vector<std::string_view>& operands) {
  for (size_t at = 0; (at = text.find_first_not_of(kPtxPunctuation, at)) != text.npos;) {
    operands.push_back(text.substr(at, text.find_first_of(kPtxPunctuation, at) - at));
    at += operands.back().size();
  }
}

bool only_reads_first_operand(const PtxStatement& statement) {
  if (statement.is("bar") || statement.is("barrier")) return statement.opcode.find(".red") == std::string_view::npos;
  return statement.is("bra") || statement.is("brx") || statement.is("call") || statement.is("nanosleep") ||
         statement.is("stackrestore");
}

/// Adds one instruction's operands to a statement. False if the text is something else.
bool add_ptx_instruction(std::string_view text, PtxStatement& statement) {
  text.remove_prefix(std::min(text.find_first_not_of("{} \t"), text.size()));
  std::string_view word = take_word(text);
  while (word.starts_with('@') || word.ends_with(':')) word = take_word(text);
  if (word.empty() || std::islower(static_cast<unsigned char>(word[0])) == 0) return false;
  statement.opcode = word;
  if (!text.starts_with('[') && !only_reads_first_operand(statement)) {
    const size_t end = std::min(text.find(text.starts_with('{') ? '}' : ','), text.size());
    add_ptx_operands(text.substr(0, end), statement.results);
    text.remove_prefix(end);
  }
  add_ptx_operands(text, statement.inputs);
  return true;
}

}  // namespace

uint64_t leading_number(std::string_view text, int base) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

PtxStatement PtxStatement::parse(std::string_view text) {
  PtxStatement statement;
  unsigned instructions = 0;
  while (!text.empty()) {
    const std::string_view one = text.substr(0, text.find(';'));
    instructions += add_ptx_instruction(one, statement) ? 1 : 0;
    text.remove_prefix(std::min(one.size() + 1, text.size()));
  }
  if (instructions != 1) statement.opcode = {};
  return statement;
}

std::optional<std::string_view> PtxStatement::copied() const {
  const bool copies = is("mov") && results.size() == 1 && inputs.size() == 1 && inputs[0].starts_with('%');
  return copies ? std::optional(inputs[0]) : std::nullopt;
}

std::string ptx_register_name(uint64_t number) {
  std::string name;
  for (; number != 0; number >>= 8) name.insert(name.begin(), static_cast<char>(number));
  return name;
}

bool PtxListing::Code::has_no_loc(uint32_t instruction) const {
  const auto text_at = [&](uint32_t line) { return line - 1 < text.size() ? text[line - 1] : ""; };
  uint32_t above = lines[instruction] - 1;
  while (text_at(above).starts_with("$L__tmp")) --above;
  return text_at(above).starts_with("$L__BB");
}

PtxStatement PtxListing::Code::statement(uint32_t line) const {
  return line - 1 < text.size() ? PtxStatement::parse(text[line - 1]) : PtxStatement{};
}

/// A "file" of this table is a section, whose lines end in NULs.
const std::vector<std::string_view>& PtxListing::text_of(uint32_t file) {
  const auto [known, is_new] = texts_.try_emplace(file);
  const std::optional<uint32_t> section = cubin_.find_section(table_.files()[file].base_name());
  if (is_new && section) {
    for (ByteReader text(cubin_.sections()[*section].data, "PTX text"); !text.at_end();) {
      known->second.push_back(text.string());
    }
  }
  return known->second;
}

const PtxListing::Code& PtxListing::code(uint32_t section) {
  if (const auto known = codes_.find(section); known != codes_.end()) return known->second;
  Code code{{}, std::vector<uint32_t>(cubin_.sections()[section].data.size() / sass::kInstructionSize)};
  for (auto [at, end] = table_.sequences().equal_range(section); at != end; ++at) {
    const auto& [rows, last] = at->second;
    code.text = text_of(rows[0].file);
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t stop = (i + 1 < rows.size() ? rows[i + 1].offset : last) / sass::kInstructionSize;
      for (size_t number = rows[i].offset / sass::kInstructionSize; number < std::min(stop, code.lines.size());
           ++number)
        code.lines[number] = rows[i].line <= code.text.size() ? rows[i].line : 0;
    }
  }
  return codes_[section] = std::move(code);
}

const PtxListing::Definitions& PtxListing::definitions(uint32_t section) {
  if (const auto known = definitions_.find(section); known != definitions_.end()) return known->second;
  const Code& listing = code(section);
  std::multimap<uint32_t, Definition> rows;
  for (uint32_t first = 0, next = 0; first < listing.lines.size(); first = next) {
    while (next < listing.lines.size() && listing.lines[next] == listing.lines[first]) ++next;
    if (listing.lines[first] != 0) rows.emplace(listing.lines[first], Definition{listing.lines[first], first, next});
  }
  Definitions all;
  const auto add = [&](const Definition& definition) {
    for (const std::string_view name : listing.statement(definition.line).results) all.emplace(name, definition);
  };
  uint32_t previous = rows.empty() ? 0 : rows.begin()->first;
  for (const auto& [line, row] : rows) {
    while (++previous < line) add({previous, row.first, row.first});
    previous = line;
    add(row);
  }
  return definitions_[section] = std::move(all);
}

bool PtxListing::carries_into_join(uint32_t section, std::string_view name) {
  const auto [first, end] = definitions(section).equal_range(name);
  const auto is_move = [&](const auto& entry) { return code(section).statement(entry.second.line).is("mov"); };
  return std::distance(first, end) > 1 && std::all_of(first, end, is_move);
}

PtxStatement PtxListing::origin(uint32_t section, std::string_view name) {
  const Definitions& all = definitions(section);
  for (size_t copies = 0; copies < all.size(); ++copies) {  // more would be a cycle
    const auto [first, end] = all.equal_range(name);
    const auto differ = [](const auto& a, const auto& b) { return a.second.line != b.second.line; };
    if (first == end || std::adjacent_find(first, end, differ) != end) break;
    PtxStatement statement = code(section).statement(first->second.line);
    if (!statement.copied()) return statement;
    name = *statement.copied();
  }
  return {};
}

// The compiler puts a label where the function's scope opens, which is its first of that kind.
std::optional<uint32_t> PtxListing::prologue_end(uint32_t section) {
  const auto& [text, lines] = code(section);
  if (lines.empty()) return std::nullopt;
  size_t label = lines[0];
  while (label < text.size() && !text[label].starts_with("$L__tmp") && !text[label].starts_with("Ltmp")) ++label;
  const auto first = std::ranges::find_if(lines, [&](uint32_t line) { return line > label; });
  if (first == lines.end()) return std::nullopt;
  return static_cast<uint32_t>(first - lines.begin()) * sass::kInstructionSize;
}

}  // namespace warpstop::symbols
