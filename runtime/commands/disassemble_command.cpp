#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "instrumentation/sass/instruction.h"
#include "runtime/commands/locations.h"
#include "runtime/commands/source_text.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/symbols/disassembler.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using symbols::DisassembledInstruction;

constexpr size_t kMostFunctionsDumped = 16;

/// Some or all of one real function.
struct DumpRange {
  control::Module* module = nullptr;
  cubin::CodeAddress start;
  uint64_t size = UINT32_MAX;
};

std::optional<uint32_t> named_register(control::Target& target, const symbols::Frame& frame, std::string_view name) {
  using Kind = symbols::Piece::Kind;
  const bool uniform = name.starts_with('U');
  name.remove_prefix(uniform ? 1 : 0);
  const Kind kind = name[0] == 'R' ? (uniform ? Kind::kUniformRegister : Kind::kRegister)
                                   : (uniform ? Kind::kUniformPredicate : Kind::kPredicate);
  const symbols::Piece piece{kind, static_cast<uint32_t>(parse_number(name.substr(1), "A register's number"))};
  const std::optional<Bytes> value = frame.registers.read(target.stop(), target.focus(), {&piece, 1});
  return value ? std::optional(ByteReader(*value, "register").read<uint32_t>()) : std::nullopt;
}

bool computes_in_float(std::string_view text) {
  if (text.starts_with('@')) take_word(text);
  const std::string_view operation = text.substr(0, text.find_first_of(". "));
  return std::ranges::count(std::initializer_list<std::string_view>{"FADD", "FMUL", "FFMA", "FSETP", "FSEL", "FMNMX"},
                            operation) > 0;
}

Json operand_values(control::Target& target, const symbols::Frame& frame, const DisassembledInstruction& instruction) {
  Json values = Json::array();
  for (const std::string& name : instruction.registers()) {
    const std::optional<uint32_t> bits = named_register(target, frame, name);
    if (!bits) continue;
    std::string shown = name.find('P') == name.npos ? fmt::format("{:#x}", *bits) : std::to_string(*bits);
    if (name.find('R') != name.npos && computes_in_float(instruction.text))
      shown += fmt::format(" ({})", std::bit_cast<float>(*bits));
    values.push_back({{"name", name}, {"bits", *bits}, {"value", shown}});
  }
  return values;
}

/// Without the NOPs that pad a section, and without the callees that follow an optimized kernel in its own.
std::span<const DisassembledInstruction> instructions_in(Session& session, const DumpRange& range) {
  const std::shared_ptr<const cubin::Cubin>& cubin = range.module->cubin();
  const auto& all = session.state<symbols::Disassembler>().section(cubin, range.start.section);
  const size_t first = std::min<size_t>(range.start.offset / sass::kInstructionSize, all.size());
  size_t end = first;
  while (end < all.size() && (end - first) * sass::kInstructionSize < range.size &&
         cubin->function_at(all[end].address) == cubin->function_at(range.start)) {
    ++end;
  }
  if (end == all.size()) {
    while (end > first + 1 && all[end - 1].text == "NOP") --end;
  }
  return std::span(all).subspan(first, end - first);
}

Json dump_function(Session& session, const DumpRange& range) {
  const symbols::Symbols& symbols = range.module->symbols();
  const cubin::Symbol* function = symbols.cubin().function_at(range.start);
  if (function == nullptr) throw Error("No function holds this instruction.");
  std::optional<symbols::Frame> frame;
  if (session.is_stopped() && &session.target().module() == range.module) frame = session.target().frame();

  Json instructions = Json::array();
  std::vector<symbols::SourceFrame> previous;
  for (const DisassembledInstruction& instruction : instructions_in(session, range)) {
    Json data{{"offset", instruction.address.offset - function->address().offset}, {"text", instruction.text}};
    std::vector<symbols::SourceFrame> sources = symbols.frames_at(instruction.address);
    if (const auto& line = sources[0].line; line && sources != previous) {
      data["source"] = source_line_data(session, *line);
      data["source"].update({{"file", line->file.base_name()},
                             {"path", line->file.path},
                             {"function", sources[0].function},
                             {"inlined", sources.size() > 1}});
    }
    previous = std::move(sources);
    if (frame && frame->pc == instruction.address) {
      data.update({{"current", true}, {"registers", operand_values(session.target(), *frame, instruction)}});
    }
    instructions.push_back(std::move(data));
  }
  return {{"function", symbols.frames_at(range.start).back().function}, {"instructions", std::move(instructions)}};
}

std::vector<DumpRange> ranges_named(Session& session, std::string_view text) {
  if (text.empty() || text == "$pc") return {{&session.target().module(), session.target().frame().pc}};
  control::Location location = read_location(session, text);
  std::vector<DumpRange> ranges;
  for (const FoundSite& site : find_sites(session, location)) {
    const symbols::Symbols& symbols = site.module->symbols();
    const cubin::Symbol* function = symbols.cubin().function_at(site.scope.address);
    const auto is_same = [&](const DumpRange& other) { return symbols.cubin().function_at(other.start) == function; };
    if (function == nullptr || std::ranges::any_of(ranges, is_same)) continue;
    const bool from_entry = location.kind == control::Location::Kind::kFunction &&
                            site.scope.inline_level + 1 == symbols.frames_at(site.scope.address).size();
    ranges.push_back({site.module, from_entry ? function->address() : site.scope.address});
  }
  if (ranges.size() > kMostFunctionsDumped) {
    throw Error("{} is in {} functions, and the limit is {}: name one more exactly.", location.text(), ranges.size(),
                kMostFunctionsDumped);
  }
  return ranges;
}

Json disassemble_code(Session& session, std::string_view arguments) {
  if (arguments.starts_with('/')) {
    const std::string_view modifier = take_word(arguments);
    if (modifier != "/s" && modifier != "/m") throw Error("Invalid disassembly modifier {}.", printable(modifier));
  }
  std::optional<uint64_t> size;
  if (const size_t comma = arguments.rfind(',');
      comma != arguments.npos && trim(arguments.substr(comma + 1)).starts_with('+')) {
    size = parse_number(trim(trim(arguments.substr(comma + 1)).substr(1)), "A length in bytes");
    arguments = trim(arguments.substr(0, comma));
  }
  Json functions = Json::array();
  for (DumpRange range : ranges_named(session, arguments)) {
    const cubin::Symbol* function = range.module->cubin()->function_at(range.start);
    if (size) range.size = *size;
    if (!size && function != nullptr) range.start = function->address();
    functions.push_back(dump_function(session, range));
  }
  return {{"functions", std::move(functions)}};
}

std::string instruction_text(const Json& instruction) {
  std::string values;
  for (const Json& operand : instruction.value("registers", Json::array())) {
    values += fmt::format("{} {} = {}", values.empty() ? "   //" : ",",
                          styled(Style::kVariable, operand.value("name", "")), operand.value("value", ""));
  }
  return fmt::format("{} {}:\t{}{}\n", instruction.contains("current") ? "=>" : "  ",
                     styled(Style::kAddress, fmt::format("<+{:#x}>", instruction.value("offset", 0U))),
                     instruction.value("text", ""), values);
}

std::string render_disassembly(const Json& data) {
  std::string text;
  for (const Json& function : data["functions"]) {
    text += fmt::format("Dump of assembler code for function {}:\n",
                        styled(Style::kFunction, function.value("function", "")));
    std::string heading;
    for (const Json& instruction : function["instructions"]) {
      if (const auto source = instruction.find("source"); source != instruction.end()) {
        std::string place = styled(Style::kFile, printable(source->value("file", "")));
        if (source->value("inlined", false))
          place += fmt::format(", in inlined {}", styled(Style::kFunction, source->value("function", "")));
        if (std::exchange(heading, place) != place) text += place + ":\n";
        text += source_line_text(*source);
      }
      text += instruction_text(instruction);
    }
    text += "End of assembler dump.\n";
  }
  return text;
}

}  // namespace

void add_disassemble_command(Table& table) {
  table.add(
      {.name = "disassemble",
       .aliases = {"disas"},
       .topic = Topic::kSource,
       .usage = "[LOCATION][,+BYTES]",
       .summary = "Show a function's machine code, with its source lines.",
       .help = "It is the function that holds LOCATION, or the selected frame's; with `,+BYTES`, only that much from\n"
               "there on (`$pc,+64`). `=>` marks the frame's next instruction, beside the values that its registers\n"
               "have before it runs. The code is shown as it was compiled, without breakpoints. Needs nvdisasm.",
       .run = disassemble_code,
       .render = render_disassembly,
       .complete = complete_location});
}

}  // namespace warpstop::commands
