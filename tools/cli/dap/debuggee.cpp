#include "tools/cli/dap/debuggee.h"

#include "runtime/agent/configuration.h"
#include "tools/cli/child.h"

namespace warpstop::cli::dap {
namespace {

using Words = std::vector<std::string>;

/// As the command line has it: `4` for 4 or "4", and `4,2` for [4, 2].
std::string word_for(const Json& value) {
  if (!value.is_array()) return value.is_string() ? value.get<std::string>() : value.dump();
  std::string list;
  for (const Json& each : value) list += (list.empty() ? "" : ",") + word_for(each);
  return list;
}

Words words_in(const Json& configuration, const char* name) {
  const Json list = configuration.value(name, Json::array());
  if (!list.is_array()) throw Error("\"{}\" must be a list.", name);
  Words words;
  for (const Json& each : list) words.push_back(word_for(each));
  return words;
}

Words launch_words(const Json& configuration) {
  if (configuration.count("program") + configuration.count("cubin") + configuration.count("snapshot") != 1) {
    throw Error("A launch needs exactly one of \"program\", \"cubin\" and \"snapshot\".");
  }
  Words words;
  for (const char* option : {"device", "seed", "grid", "block", "cluster", "shared", "dump"}) {
    if (configuration.contains(option))
      words.push_back(fmt::format("--{}={}", option, word_for(configuration[option])));
  }
  for (const char* flag : {"cooperative", "strict"}) {
    if (configuration.value(flag, false)) words.push_back(fmt::format("--{}", flag));
  }
  const Words arguments = words_in(configuration, "args");
  if (configuration.contains("program")) {
    words.insert(words.end(), {"--args", word_for(configuration["program"])});
    words.insert(words.end(), arguments.begin(), arguments.end());
  } else if (configuration.contains("cubin")) {
    if (!configuration.contains("kernel")) throw Error("\"cubin\" needs \"kernel\", the name of a kernel in it.");
    words.insert(words.end(), {"kernel", word_for(configuration["cubin"]), word_for(configuration["kernel"])});
    for (const std::string& argument : arguments) words.push_back("--arg=" + argument);
  } else {
    words.insert(words.end(), {"open", word_for(configuration["snapshot"])});
  }
  return words;
}

Words attach_words(const Json& configuration) {
  const std::string process = word_for(configuration.value("processId", Json()));
  if (process.find_first_not_of("0123456789") != process.npos) throw Error("Attaching needs \"processId\": a number.");
  return {"attach", process};
}

/// The program inherits both from the adapter.
void enter_surroundings(const Json& configuration) {
  if (configuration.contains("cwd")) {
    std::error_code error;
    std::filesystem::current_path(word_for(configuration["cwd"]), error);
    if (error) throw Error("Cannot enter {}: {}.", word_for(configuration["cwd"]), error.message());
  }
  const Json variables = configuration.value("env", Json::object());
  if (!variables.is_object()) throw Error("\"env\" must be an object of names and values.");
  for (const auto& [name, value] : variables.items()) {
    agent::checked(value.is_null() ? unsetenv(name.c_str()) : setenv(name.c_str(), word_for(value).c_str(), 1),
                   fmt::format("set the variable \"{}\"", name));
  }
}

std::string moved(const std::string& path, const std::string& from, const std::string& to) {
  const std::filesystem::path rest = std::filesystem::path(path).lexically_relative(from);
  return rest.empty() || *rest.begin() == ".." ? path : (to / rest).lexically_normal().string();
}

}  // namespace

Debuggee::Debuggee(bool attach, const Json& configuration)
    : source_map_(configuration.value("sourceFileMap", std::map<std::string, std::string>())),
      needs_starting_(!attach && !configuration.contains("snapshot")),
      debugs_(attach || !configuration.value("noDebug", false)) {
  const Words words = attach ? attach_words(configuration) : launch_words(configuration);
  const Words first_commands = words_in(configuration, "commands");
  enter_surroundings(configuration);
  const std::optional<Options> options = parse_options(words);
  if (!options) throw Error("The configuration names nothing to debug.");
  options_ = *options;
  if (options_.mode == Options::Mode::kProgram) find_program(options_.program[0]);  // so that the launch fails
  printer_.divert = [this](const commands::Event& event) { events_.push_back(event); };
  target_ = open_target(options_, printer_);

  agent::Script script = attach ? agent::Script() : agent::read_configuration().startup;
  for (const auto& [from, to] : source_map_)
    script.push_back({fmt::format("set substitute-path \"{}\" \"{}\"", from, to)});
  for (const std::string& line : first_commands) script.push_back({line});
  run_script(debugs_ ? script : agent::Script{{"catch assert off"}});
}

void Debuggee::run_script(const agent::Script& script) {
  const auto show = [this](const std::string& text) { printer_.event("notice", Json::object(), text); };
  bool in_block = false;
  std::string first_line;
  for (const agent::ScriptLine& line : script) {
    if (!in_block) first_line = line.text;
    const commands::Result result = target_->execute(line.text);
    show(result.ok() ? result.text : fmt::format("{}: {}\n", first_line, result.error));
    in_block = result.more;
  }
  if (in_block) show(fmt::format("{}: {}\n", first_line, agent::kListHasNoEnd));
  while (in_block) in_block = target_->execute("end").more;  // or it would swallow the editor's requests
}

Json Debuggee::ask(const std::string& line) {
  const commands::Result result = target_->execute(line);
  if (!result.ok()) throw Error("{}", result.error);
  return result.data ? *result.data : Json::object();
}

std::optional<commands::Event> Debuggee::next_event() {
  if (events_.empty()) return std::nullopt;
  commands::Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

std::string Debuggee::editors_path(const std::string& compiled) const {
  for (const auto& [from, to] : source_map_) {
    if (std::string path = moved(compiled, from, to); path != compiled) return path;
  }
  return compiled;
}

std::string Debuggee::compiled_path(const std::string& in_editor) const {
  for (const auto& [from, to] : source_map_) {
    if (std::string path = moved(in_editor, to, from); path != in_editor) return path;
  }
  return in_editor;
}

}  // namespace warpstop::cli::dap
