#include "runtime/commands/parse/table.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "runtime/commands/parse/arguments.h"
#include "runtime/commands/render/text.h"
#include "support/error.h"
#include "support/words.h"
#include "tests/unit/test_data.h"

namespace warpstop::commands {
namespace {

std::string parsed_line(std::string_view line) {
  const auto [command, arguments] = command_table().find(line);
  return fmt::format("{}|{}", command->name, arguments);
}

/// The part of docs/commands.md that lists the commands.
std::string markdown_reference() {
  std::string text;
  std::string_view topic;
  for (const Command& command : command_table().commands()) {
    if (topic != command.topic) text += fmt::format("\n## {}\n", topic = command.topic);
    text += fmt::format("\n### `{}`\n\n{}", trim(fmt::format("{} {}", command.name, command.usage)), command.summary);
    for (size_t i = 0; i < command.aliases.size(); ++i) {
      text += fmt::format("{} `{}`{}", i == 0 ? " Also spelt" : "", command.aliases[i],
                          i + 1 == command.aliases.size() ? "." : ",");
    }
    if (command.repeat != Repeat::kNo)
      text += command.repeat == Repeat::kSame ? " Enter repeats it." : " Enter goes on.";
    text += command.help.empty() ? "\n" : fmt::format("\n\n{}\n", trim(command.help));
  }
  return text;
}

}  // namespace

TEST_CASE("commands are found by gdb's aliases and abbreviations") {
  const std::pair<const char*, const char*> cases[] = {
      {"b k.cu:3", "break|k.cu:3"},
      {"  c ", "continue|"},
      {"cont&", "continue|&"},
      {"i b", "info breakpoints|"},
      {"info br 2", "info breakpoints|2"},
      {"i cu th  all", "info cuda threads|all"},
      {"delete breakpoints 1", "delete|1"},
      {"d 1 2", "delete|1 2"},
      {"dis 1", "disable|1"},
      {"p/x $R4", "print|/x $R4"},
      {"set cuda break application", "set cuda break_on_launch|application"},
      {"set kernels a*", "set kernels|a*"},
  };
  for (const auto& [line, expected] : cases) CHECK(parsed_line(line) == expected);
}

TEST_CASE("every name and alias finds its own command") {
  for (const Command& command : command_table().commands()) {
    CHECK(command_table().find(command.name).command == &command);
    for (const std::string_view alias : command.aliases) CHECK(command_table().find(alias).command == &command);
  }
}

TEST_CASE("docs/commands.md lists what the table holds") {
  constexpr std::string_view kMark = "<!-- The rest is generated from the command table. -->\n";
  const Bytes file = read_file(test::data_path("control/commands.md"));
  const std::string text(reinterpret_cast<const char*>(file.data()), file.size());
  REQUIRE(text.find(kMark) != std::string::npos);
  const std::string fresh = text.substr(0, text.find(kMark) + kMark.size()) + markdown_reference();
  const std::filesystem::path path = test::data_path("control/commands.fresh.md");
  const bool is_current = text == fresh;
  if (!is_current) write_file(path, std::as_bytes(std::span(fresh)));
  CHECK_MESSAGE(is_current, "It is stale. Run: cp ", path.string(), " docs/commands.md");
}

TEST_CASE("locations are read as users type them") {
  const std::pair<const char*, const char*> cases[] = {
      {"ns::scale<float>", "ns::scale<float>"},
      {"my dir/caf\xc3\xa9.cu:12\r", "my dir/caf\xc3\xa9.cu:12"},
      {"'my file.cu':12", "my file.cu:12"},
      {"\"my file.cu:12\"", "my file.cu:12"},
      {"c++/k.cu:7", "c++/k.cu:7"},
      {"*ns::f + 32", "ns::f+0x20"},
      {"*f", "f+0x0"},
      {"'my file.cu' : ns::f", "my file.cu:ns::f"},
      {"a:b/k.cu:7", "a:b/k.cu:7"},
      {"Vec::operator+", "Vec::operator+"},
  };
  for (const auto& [typed, expected] : cases) CHECK(parse_location(typed).text() == expected);
}

TEST_CASE("random text gives a result or an Error, and a location survives being printed and read") {
  const std::vector<std::string> pieces{"block", "thread", "info", "cuda", "b", " ", " ", "(", ")",    ",",
                                        "1",     "0x10",   ":",    "::",   "+", "*", "f", "-", "\xff", "4294967296"};
  std::mt19937 random(7);
  unsigned locations = 0, focuses = 0, commands = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text;
    for (unsigned count = 1 + random() % 5; count > 0; --count) text += pieces[random() % pieces.size()];
    CAPTURE(text);
    const auto accepted = [](const auto& parse) {
      try {
        parse();
        return 1U;
      } catch (const Error&) {
        return 0U;
      }
    };
    commands += accepted([&] {
      const Table::Match match = command_table().find(text);
      CHECK(match.arguments.size() < text.size());
    });
    focuses += accepted([&] {
      for (const auto& part : parse_focus(text, {"block", "thread"})) CHECK(part.second.size() <= 3);
    });
    locations += accepted([&] {
      const api::Location location = parse_location(text);
      if (location.kind == api::LocationKind::kLine) {
        CHECK(parse_location(location.text()).number == location.number);
      }
    });
  }
  CHECK(std::min({locations, focuses, commands}) > 20);
}

TEST_CASE("near names come best first, and far ones not at all") {
  const std::vector<std::string> names{"reduce", "reduce_rows", "Reducer", "scan"};
  CHECK(near_names("redcue", names) == std::vector<std::string>{"reduce", "Reducer"});
  CHECK(near_names("rows", names) == std::vector<std::string>{"reduce_rows"});
  CHECK(near_names("histogram", names).empty());
}

TEST_CASE("columns line up whatever the colours and accents") {
  const std::string text = columns({{styled(Style::kFile, "\xc3\xa9"), "a"}, {"long", "b"}});
  CHECK(without_styles(text) == "\xc3\xa9     a\nlong  b\n");
}

}  // namespace warpstop::commands
