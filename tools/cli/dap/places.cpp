#include "tools/cli/dap/places.h"

#include <algorithm>
#include <bit>

#include "instrumentation/sass/instruction.h"
#include "support/words.h"
#include "tools/cli/dap/file_uri.h"

namespace warpstop::cli::dap {
namespace {

constexpr int64_t kFunctionRange = int64_t{1} << 32, kInstructionBytes = sass::kInstructionSize;
constexpr int64_t kMostInstructions = 100'000;

size_t index_among(std::vector<std::string>& names, const std::string& name) {
  const auto index = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
  if (index == names.size()) names.push_back(name);
  return index;
}

std::string instruction_address(size_t function, int64_t offset) {
  return fmt::format("{:#x}", static_cast<int64_t>(function + 1) * kFunctionRange + offset);
}

}  // namespace

Places::Places(Launch& launch, const Json& client)
    : launch_(launch),
      first_line_(client.value("linesStartAt1", true) ? 1 : 0),
      first_column_(client.value("columnsStartAt1", true) ? 1 : 0),
      uses_uris_(client.value("pathFormat", "path") == "uri") {}

Json Places::location(const api::Place& place) {
  if (!place.line) return Json::object();
  const std::string compiled = place.path.value_or(""), path = launch_.editors_path(compiled);
  Json source{{"name", place.file.value_or("")},
              {"path", uses_uris_ && path.starts_with('/') ? to_file_uri(path) : path}};
  // The debugger may have the text all the same: from a snapshot, or by `directory`.
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    source["sourceReference"] = index_among(absent_sources_, compiled) + 1;
  }
  return {{"source", std::move(source)}, {"line", *place.line - 1 + first_line_}, {"column", first_column_}};
}

std::string Places::compiled_path(const Json& source) const {
  const std::string path = source.value("path", Json()).is_string() ? source.value("path", "") : "";
  if (!path.empty()) return launch_.compiled_path(uses_uris_ ? from_file_uri(path) : path);
  if (!source.contains("sourceReference")) throw Error("A source needs \"path\" or \"sourceReference\".");
  return absent_source(source["sourceReference"]);
}

const std::string& Places::absent_source(size_t reference) const {
  if (reference == 0 || reference > absent_sources_.size()) throw Error("There is no source {}.", reference);
  return absent_sources_[reference - 1];
}

std::string Places::text_before(std::string_view text, std::optional<int64_t> line, int64_t column) const {
  for (int64_t skipped = line.value_or(first_line_) - first_line_; skipped > 0; --skipped) {
    const size_t end = text.find('\n');
    if (end == text.npos) throw Error("The text has no line {}.", *line);
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\n'));
  // Columns count UTF-16 code units: two for a letter of four bytes, and one for any other.
  size_t size = 0;
  for (int64_t units = column - first_column_; units > 0 && size < text.size();) {
    const int bytes = std::max(std::countl_one(static_cast<uint8_t>(text[size])), 1);
    size += bytes;
    units -= bytes == 4 ? 2 : 1;
  }
  return std::string(text.substr(0, size));
}

Json Places::source(const Json& arguments) {
  const std::string path = absent_source(arguments.at("sourceReference"));
  const api::Location first{api::LocationKind::kLine, path, 1}, last{api::LocationKind::kLine, path, INT32_MAX};
  const api::Listing listing = launch_.ask(api::ListSource{api::ListedLines::kRange, first, last});
  std::string content;
  for (const api::SourceLine& line : listing.lines) content += line.text.value_or("") + '\n';
  return {{"content", content}};
}

std::string Places::instruction_reference(const std::string& pc) {
  const size_t plus = pc.rfind("+0x");
  const uint64_t offset = plus == pc.npos ? 0 : parse_number(pc.substr(plus + 1), "An offset");
  return instruction_address(index_among(functions_, pc.substr(0, plus)), static_cast<int64_t>(offset));
}

Places::Instruction Places::instruction_at(const std::string& reference, int64_t distance) const {
  const uint64_t address = parse_number(reference, "An instruction's address", UINT64_MAX) + distance;
  const uint64_t range = (address + kFunctionRange / 2) / kFunctionRange;  // editors also look before a function
  if (range == 0 || range > functions_.size()) throw Error("{} is not the address of an instruction.", reference);
  return {range - 1, static_cast<int64_t>(address - range * kFunctionRange)};
}

api::Location Places::instruction_location(const std::string& reference, int64_t distance) const {
  const Instruction at = instruction_at(reference, distance);
  return {api::LocationKind::kOffset, functions_[at.function], at.offset};
}

Json Places::disassemble(const Json& arguments, const api::Scope& scope) {
  const int64_t count = arguments.at("instructionCount");
  if (count > kMostInstructions) throw Error("At most {} instructions are shown at once.", kMostInstructions);
  const int64_t distance = arguments.value("offset", 0) + kInstructionBytes * arguments.value("instructionOffset", 0);
  const auto [function, start] = instruction_at(arguments.at("memoryReference"), distance);
  const std::string name = functions_[function];

  // Overloads share a name; the one that is meant is the one that the thread is in.
  const auto all = launch_.ask(api::Disassemble{scope, {api::LocationKind::kOffset, name}}).functions;
  const auto current = std::ranges::find_if(all, [](const api::FunctionCode& each) {
    return std::ranges::any_of(each.instructions, &api::Instruction::current);
  });
  std::map<int64_t, Json> code;
  for (const api::Instruction& each : (current == all.end() ? all.at(0) : *current).instructions) {
    Json& shown = code[each.offset] = {{"instruction", each.text}, {"symbol", name}};
    if (!each.source) continue;
    const Json where = location({.file = each.source->file, .path = each.source->path, .line = each.source->line});
    shown.update({{"location", where["source"]}, {"line", where["line"]}});
  }

  Json instructions = Json::array();
  for (int64_t offset = start; std::ssize(instructions) < count; offset += kInstructionBytes) {
    instructions.push_back(code.contains(offset) ? code[offset]
                                                 : Json{{"instruction", ""}, {"presentationHint", "invalid"}});
    instructions.back()["address"] = instruction_address(function, offset);
  }
  return {{"instructions", std::move(instructions)}};
}

}  // namespace warpstop::cli::dap
