// Commands that look beneath variables: x and info registers.

#include <nlohmann/json.hpp>

#include "instrumentation/sass/instruction.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "runtime/expression/names.h"
#include "runtime/symbols/disassembler.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

constexpr uint64_t kMostExamined = 65536;

/// What `x` goes on from, and with, when it is not told.
struct Examination {
  uint64_t count = 1;
  char letter = 'x';
  uint64_t unit = 4;
  expression::Space space = expression::Space::kGeneric;
  std::optional<uint64_t> address;
};

/// Applies `NFU`, and gives whether it named a unit.
bool apply_examine_format(Examination& next, std::string_view format) {
  constexpr std::string_view kUnits = "bhwg";
  const std::string_view digits = format.substr(0, format.find_first_not_of("0123456789"));
  next.count = digits.empty() ? 1 : parse_number(digits, "count", kMostExamined);
  bool has_unit = false;
  for (const char letter : format.substr(digits.size())) {
    if (const size_t power = kUnits.find(letter); power != kUnits.npos) {
      next.unit = uint64_t{1} << power;
      has_unit = true;
    } else if (letter == 'i' || expression::kFormatLetters.find(letter) != std::string_view::npos) {
      next.letter = letter;
    } else {
      throw Error("Undefined output format \"{}\": use a count, a letter of {}i and a size of {}.", printable(format),
                  expression::kFormatLetters, kUnits);
    }
  }
  return has_unit;
}

void choose_unit(Examination& next, const symbols::Type* pointed_to) {
  if (next.letter == 'c') next.unit = 1;
  if (next.letter == 'a') next.unit = 8;
  if (next.letter == 'f')
    next.unit =
        pointed_to != nullptr && pointed_to->is_floating() ? pointed_to->size : std::max<uint64_t>(next.unit, 4);
}

Json examine_instruction(Session& session, Viewpoint& view, Examination& next) {
  constexpr uint64_t kSize = sass::kInstructionSize;
  control::Target& target = session.target();
  const cubin::CodeAddress pc = view.frame().pc;
  const auto& code = session.state<symbols::Disassembler>().section(target.stop().cubin, pc.section);
  if (*next.address % kSize != 0 || *next.address / kSize >= code.size()) {
    throw Error("No instruction starts at {:#x} in the selected frame's code.", *next.address);
  }
  const symbols::DisassembledInstruction& instruction = code[*next.address / kSize];
  *next.address += kSize;
  return {{"values", Json::array({printable(instruction.text)})},
          {"label", printable(target.symbols().describe(instruction.address))},
          {"current", instruction.address == pc}};
}

Json examine_units(Viewpoint& view, Examination& next, uint64_t count, const symbols::Type* pointed_to) {
  symbols::TypeRef type = symbols::integer_type(next.unit, true);
  if (next.letter == 'f' && next.unit > 1) type = symbols::float_type(next.unit);
  if (next.letter == 'f' && next.unit == 2 && pointed_to != nullptr &&
      pointed_to->kind == symbols::Type::Kind::kBfloat16)
    type = symbols::bfloat16_type();
  Json values = Json::array();
  for (uint64_t i = 0; i < count; ++i, *next.address += next.unit) {
    expression::Value value{type, Bytes(next.unit)};
    view.evaluator().spaces().read(view.thread(), next.space, *next.address, value.bytes);
    std::string text = expression::format_value(value, {.letter = next.letter == 'x' ? 'z' : next.letter});
    if (next.letter == 't') text.insert(0, 8 * next.unit - text.size(), '0');
    values.push_back(std::move(text));
  }
  return {{"values", std::move(values)}};
}

Json examine_rows(Session& session, Viewpoint& view, Examination& next, const symbols::Type* pointed_to) {
  Json rows = Json::array();
  for (uint64_t left = next.count; left > 0; left -= rows.back()["values"].size()) {
    const uint64_t start = *next.address;
    if (next.letter == 'i') {
      rows.push_back(examine_instruction(session, view, next));
    } else if (next.letter == 's') {
      uint64_t size = 0;
      rows.push_back({{"values", Json::array({expression::format_string(next.space, start, view.format(), size)})}});
      *next.address += size;
    } else {
      rows.push_back(examine_units(view, next, std::min<uint64_t>({left, 8, 16 / next.unit}), pointed_to));
    }
    rows.back()["address"] = fmt::format("{:#x}", start);
    if (*next.address == start) break;  // a string that could not be read
  }
  return rows;
}

std::vector<std::string> all_register_names(const state::Stop& stop) {
  const state::Block& block = stop.blocks.begin()->second;
  const uint32_t declared = std::max(stop.cubin->kernel(stop.kernel).registers, 4U) - 2;
  const std::pair<const char*, size_t> files[] = {{"R", std::min(declared, block.register_count())},
                                                  {"P", 7},
                                                  {"UR", block.warps[0].uniform_registers.size()},
                                                  {"UP", 7}};
  std::vector<std::string> names{"pc"};
  for (const auto& [prefix, count] : files) {
    for (size_t number = 0; number < count; ++number) names.push_back(fmt::format("{}{}", prefix, number));
  }
  return names;
}

Json list_registers(Session& session, std::string_view arguments) {
  const state::Stop& stop = session.target().stop();
  std::vector<std::string> names = arguments.empty() ? all_register_names(stop) : std::vector<std::string>{};
  while (!arguments.empty()) {
    const std::string_view word = take_word(arguments);
    names.emplace_back(word.substr(word.starts_with('$') ? 1 : 0));
  }
  Viewpoint view(session);
  Json registers = Json::array();
  for (const std::string& name : names) {
    if (!expression::is_register_name("$" + name)) throw Error("Invalid register \"{}\".", printable(name));
    const expression::Value value = view.evaluate(expression::Expression::parse("$" + name));
    Json one = Viewpoint::describe(value, {});
    one["name"] = name;
    if (value.unavailable.empty()) one["hex"] = expression::format_value(value, {.letter = 'x'});
    registers.push_back(std::move(one));
  }
  return {{"registers", std::move(registers)}};
}

std::string render_registers(const Json& data) {
  std::string text;
  for (const Json& one : data["registers"]) {
    const auto name = one["name"].get<std::string>();
    text += one.contains("hex")
                ? fmt::format("{:<15}{:<20}{}\n", name, one["hex"].get<std::string>(), one["value"].get<std::string>())
                : fmt::format("{:<15}<not saved>\n", name);
  }
  return text;
}

}  // namespace

Json examine_memory(Session& session, std::string_view arguments) {
  session.target();  // throws if nothing is stopped
  Examination next = session.state<Examination>();
  const bool has_unit = arguments.empty() || apply_examine_format(next, take_format(arguments));
  Viewpoint view(session);
  symbols::TypeRef pointed_to;
  if (!arguments.empty()) {
    const expression::Value start =
        view.evaluator().address_in(parse_expression(arguments), view.thread(), view.frame());
    next.space = start.space;
    next.address = start.bits();
    pointed_to = start.type->target;
  }
  if (!next.address) throw Error("Argument required (starting display address).");
  if (!has_unit) choose_unit(next, pointed_to.get());
  Json data{{"space", expression::space_name(next.space).substr(1)},
            {"rows", examine_rows(session, view, next, pointed_to.get())}};
  session.state<Examination>() = next;
  return data;
}

std::string render_memory(const Json& data) {
  std::string text;
  for (const Json& row : data["rows"]) {
    if (row.contains("current")) text += row["current"].get<bool>() ? "=> " : "   ";
    text += styled(Style::kAddress, row["address"].get<std::string>());
    if (row.contains("label")) text += fmt::format(" <{}>", styled(Style::kFunction, row["label"].get<std::string>()));
    text += ':';
    for (const Json& value : row["values"]) text += '\t' + value.get<std::string>();
    text += '\n';
  }
  return text;
}

void add_memory_commands(Table& table) {
  table.add({.name = "x",
             .topic = Topic::kValues,
             .usage = "[/NFU] [ADDRESS]",
             .summary = "Examine memory.",
             .help = "N is a count. F is a format as for print, s (string) or i (instruction, as in x/4i $pc).\n"
                     "U is the size of each item: b, h, w or g for 1, 2, 4 or 8 bytes.\n"
                     "A plain number is a generic address; for another space, cast it: x/4fw (@shared float*)0x400.\n"
                     "What is left out goes on from the last x.",
             .repeat = Repeat::kWithoutArguments,
             .run = examine_memory,
             .render = render_memory,
             .complete = complete_expression});
  table.add({.name = "info registers",
             .aliases = {"info r", "info all-registers"},
             .topic = Topic::kValues,
             .usage = "[NAME...]",
             .summary = "Show the focus thread's registers, as the selected frame sees them.",
             .run = list_registers,
             .render = render_registers});
}

}  // namespace warpstop::commands
