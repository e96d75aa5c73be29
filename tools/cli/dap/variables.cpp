#include "tools/cli/dap/variables.h"

#include <algorithm>
#include <set>

#include "runtime/commands/breakpoint_data.h"
#include "runtime/commands/places.h"
#include "runtime/commands/values.h"
#include "runtime/expression/tokens.h"
#include "support/words.h"
#include "tools/cli/dap/memory.h"

namespace warpstop::cli::dap {
namespace {

constexpr uint64_t kMostChildren = 1000;  // for an editor that does not ask for them page by page
constexpr const char* kWhereHint = "edit to go to the first thread in which a condition holds";

bool wants_hex(const Json& arguments) { return arguments.value("format", Json::object()).value("hex", false); }

std::string output_command(const Json& arguments, const std::string& expression) {
  return fmt::format("output{} {}", wants_hex(arguments) ? "/x" : "", expression);
}

/// Throws an Error if the text is no expression. It may begin with a format, as after `print`.
bool changes_anything(std::string_view text) {
  text = trim(text);
  commands::take_format(text);
  return commands::assigns(commands::parse_expression(text).root());
}

/// In brackets, unless `.member` or `[index]` can follow it as it is.
std::string as_operand(const std::string& text) {
  const auto is_plain = [](char letter) {
    return expression::is_name_character(letter) || letter == '.' || letter == '[' || letter == ']';
  };
  return std::ranges::all_of(text, is_plain) ? text : "(" + text + ")";
}

Json plain_variable(const std::string& name, const std::string& value) {
  return {{"name", name}, {"value", value}, {"variablesReference", 0}};
}

}  // namespace

int64_t Variables::add_node(Node node) {
  nodes_.emplace(++last_node_, std::move(node));
  return last_node_;
}

Variables::Node Variables::enter(const Json& arguments) {
  const auto node = nodes_.find(arguments.at("variablesReference"));
  if (node == nodes_.end()) throw Error("That variable is not one of the present stop.");
  if (node->second.frame != 0) threads_.select_frame(node->second.frame);
  return node->second;
}

int64_t Variables::enter_frame(const Json& arguments) {
  const int64_t frame = arguments.value("frameId", int64_t{0});
  if (frame != 0) threads_.select_frame(frame);
  return frame;
}

std::string Variables::expression_of(const Node& parent, const std::string& name) {
  if (parent.kind == Node::Kind::kRegisters) return "$" + name;
  if (parent.kind != Node::Kind::kValue) return name;
  if (parent.value.contains("members")) return as_operand(parent.expression) + "." + name;
  return as_operand(parent.expression) + name;
}

Json Variables::variable(int64_t frame, const std::string& expression, const Json& value) {
  Json shown{{"value", value.at("value")},
             {"type", value.value("type", "")},
             {"evaluateName", expression},
             {"variablesReference", 0}};
  bool has_parts = !value.value("members", Json::array()).empty() || value.value("elements", uint64_t{0}) > 0;
  if (value.contains("elements")) shown["indexedVariables"] = value["elements"];
  if (value.contains("pointer")) {
    shown["memoryReference"] = memory_reference(value["pointer"]);
    has_parts = value["pointer"]["size"] != 0;
  }
  if (has_parts) shown["variablesReference"] = add_node({Node::Kind::kValue, frame, expression, value});
  return shown;
}

Json Variables::scopes(const Json& arguments) {
  const int64_t frame = enter_frame(arguments);
  const auto scope = [&](const char* name, Node::Kind kind) {
    return Json{
        {"name", name}, {"variablesReference", add_node({kind, frame})}, {"expensive", kind == Node::Kind::kRegisters}};
  };
  Json list{scope("Locals", Node::Kind::kLocals), scope("Thread", Node::Kind::kThread),
            scope("Registers", Node::Kind::kRegisters)};
  list[0]["presentationHint"] = "locals";
  list[2]["presentationHint"] = "registers";
  return {{"scopes", std::move(list)}};
}

/// Only `output` takes a format, so the value is read again if the request has one.
Json Variables::formatted(const Json& arguments, const std::string& expression, Json value) {
  if (!wants_hex(arguments)) return value;
  const commands::Result result = debuggee_.target().execute(output_command(arguments, expression));
  return result.ok() ? *result.data : value;
}

Json Variables::locals(int64_t frame, const Json& arguments) {
  Json list = Json::array();
  std::set<std::string> seen;
  for (const char* command : {"info locals", "info args"}) {  // innermost first
    const Json listing = debuggee_.ask(command);
    for (const Json& value : listing.at("variables")) {
      const std::string name = value.at("name");
      if (seen.insert(name).second) {
        list.push_back(variable(frame, name, formatted(arguments, name, value)));
        list.back()["name"] = name;
      } else {  // no expression reaches it
        list.push_back(plain_variable(fmt::format("{} (hidden, {})", name, list.size()), value.at("value")));
      }
    }
  }
  return list;
}

Json Variables::parts(const Node& node, const Json& arguments) {
  const std::string filter = arguments.value("filter", "");
  std::vector<std::string> names;
  if (filter != "indexed") names = node.value.value("members", names);
  if (filter != "indexed" && node.value.contains("pointer")) names = {"[0]"};
  const uint64_t first = arguments.value("start", uint64_t{0}), asked = arguments.value("count", uint64_t{0});
  const uint64_t elements = filter == "named" ? 0 : node.value.value("elements", uint64_t{0});
  for (uint64_t index = first; index < elements && index - first < (asked == 0 ? kMostChildren : asked); ++index) {
    names.push_back(fmt::format("[{}]", index));
  }
  Json list = Json::array();
  for (const std::string& name : names) {
    const std::string expression = expression_of(node, name);
    const commands::Result result = debuggee_.target().execute(output_command(arguments, expression));
    list.push_back(result.ok() ? variable(node.frame, expression, *result.data)
                               : plain_variable(name, fmt::format("<error: {}>", result.error)));
    list.back()["name"] = name;
  }
  return list;
}

Json Variables::children(const Json& arguments) {
  const Node node = enter(arguments);
  Json list = Json::array();
  if (node.kind == Node::Kind::kLocals) list = locals(node.frame, arguments);
  if (node.kind == Node::Kind::kValue) list = parts(node, arguments);
  if (node.kind == Node::Kind::kThread) {
    for (const char* name : {"block", "thread"})
      list.push_back(plain_variable(name, commands::coordinates_text(threads_.selected()[name])));
    list.push_back(plain_variable("where", kWhereHint));
  }
  if (node.kind == Node::Kind::kRegisters) {
    const Json listing = debuggee_.ask("info registers");
    for (const Json& each : listing.at("registers"))
      list.push_back(plain_variable(each.at("name"), each.value("hex", "<not saved>")));
  }
  return {{"variables", std::move(list)}};
}

Json Variables::evaluate(const Json& arguments) {
  const int64_t frame = enter_frame(arguments);
  const std::string expression = arguments.at("expression");
  // An editor evaluates hovers and watches, and the parts of a result, unasked and again and again.
  const bool assigns = changes_anything(expression);
  if (assigns && arguments.value("context", "repl") != "repl") throw Error("Only the debug console can assign.");
  Json shown = variable(frame, expression, debuggee_.ask(output_command(arguments, expression)));
  if (assigns) shown["variablesReference"] = 0;
  shown["result"] = shown["value"];
  return shown;
}

Json Variables::pick_thread(const std::string& name, const std::string& value) {
  if (name == "where") {
    const Json survey = debuggee_.ask("across 1 if " + value);
    if (survey.at("threads") == 0) throw Error("That holds in no saved thread.");
    const Json& first = survey.contains("rows") ? survey["rows"].at(0) : survey.at("summary").at("min").at("first");
    debuggee_.ask("cuda " + commands::thread_text(first));
  } else {
    debuggee_.ask(fmt::format("cuda {} {}", name, value));
  }
  on_pick();
  return {{"value", name == "where" ? value : commands::coordinates_text(threads_.selected().at(name))}};
}

Json Variables::set_variable(const Json& arguments) {
  const Node node = enter(arguments);
  if (node.kind == Node::Kind::kThread) return pick_thread(arguments.at("name"), arguments.at("value"));
  return set_expression({{"frameId", node.frame},
                         {"expression", expression_of(node, arguments.at("name"))},
                         {"value", arguments.at("value")},
                         {"format", arguments.value("format", Json::object())}});
}

Json Variables::set_expression(const Json& arguments) {
  const int64_t frame = enter_frame(arguments);
  const std::string expression = arguments.at("expression"), value = arguments.at("value");
  const Json stored = debuggee_.ask(fmt::format("set variable {} = {}", expression, value));
  return variable(frame, expression, formatted(arguments, expression, stored));
}

Json Variables::data_breakpoint_info(const Json& arguments) {
  std::string expression = arguments.at("name");
  if (arguments.value("variablesReference", int64_t{0}) != 0) {
    expression = expression_of(enter(arguments), expression);
  } else {
    enter_frame(arguments);
  }
  const auto locate = [&] { return debuggee_.ask(fmt::format("output &({})", expression)); };
  const auto can_be_watched = [&] {
    try {
      return !changes_anything(expression) && locate().value("pointer", Json::object()).value("space", "") != "local";
    } catch (const Error&) {
      return false;
    }
  };
  if (!can_be_watched()) {
    return {{"dataId", nullptr}, {"description", fmt::format("{} is not in global or shared memory.", expression)}};
  }
  return {{"dataId", expression}, {"description", expression}, {"accessTypes", {"write", "read", "readWrite"}}};
}

}  // namespace warpstop::cli::dap
