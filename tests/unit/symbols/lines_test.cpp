#include <set>
#include <sstream>

#include "runtime/symbols/disassembler.h"
#include "tests/unit/symbols/fixture.h"

namespace warpstop::symbols::fixture {

TEST_CASE("the level of debug information is told") {
  CHECK(build("debug").symbols.level() == DebugLevel::kFull);
  CHECK(build("lines").symbols.level() == DebugLevel::kLines);
  CHECK(build("bare").symbols.level() == DebugLevel::kNone);
}

TEST_CASE("a line in a header binds in every instantiation") {
  for (const std::string& name : kBuildsWithLines) {
    CAPTURE(name);
    std::multiset<std::string> functions, expected{"scale<float>", "scale<double>"};
    if (name.ends_with("linked")) expected.insert("scale<int>");
    for (const Site& site : build(name).sites("scale", "scale.cuh")) {
      functions.insert(build(name).symbols.frames_at(site.scope.address)[site.scope.inline_level].function);
    }
    CHECK(functions == expected);
  }
}

TEST_CASE("a line binds in every inlined copy, with all its callers") {
  for (const std::string& name : kBuildsWithLines) {
    CAPTURE(name);
    const std::vector<Site> sites = build(name).sites("inner");
    REQUIRE(sites.size() == 2);
    Names expected{Build::frame("inner", "inner"), Build::frame("middle", "middle"), Build::frame("outer", "outer"),
                   Build::frame("nested", "first")};
    CHECK(build(name).frames(sites[0].scope.address) == expected);
    expected.back() = Build::frame("nested", "second");
    CHECK(build(name).frames(sites[1].scope.address) == expected);
  }
}

TEST_CASE("a line that begins with an inlined call has the user's frame as its scope") {
  const std::vector<Site> sites = build("lines").sites("second");
  REQUIRE(sites.size() == 1);
  CHECK(sites[0].scope.inline_level == 3);
  CHECK(build("lines").frames(sites[0].scope.address)[3] == Build::frame("nested", "second"));
}

TEST_CASE("inlined functions of a second translation unit have their names") {
  for (const char* name : {"debug.linked", "lines.linked"}) {
    const std::vector<Site> sites = build(name).sites("biased", "library.cu");
    REQUIRE(sites.size() == 1);
    CHECK(build(name).frames(sites[0].scope.address) ==
          Names{Build::frame("biased", "biased", "library.cu"), Build::frame("linked", "linked", "library.cu")});
  }
}

TEST_CASE("a line has one site, though it has many rows") {
  for (const std::string& name : kBuildsWithLines) {
    for (const char* mark : {"item", "sum", "guarded", "recurse", "values", "shadow", "for", "count", "tally"}) {
      CAPTURE(name);
      CAPTURE(std::string(mark));
      CHECK(build(name).sites(mark).size() == 1);
    }
  }
}

TEST_CASE("a site is not where the optimizer hoisted its line's address arithmetic") {
  Build& lines = build("lines");
  const Site guarded = lines.sites("guarded").at(0);
  CHECK(guarded.scope.address > lines.scope("sum").address);
  REQUIRE(guarded.guard);
  const std::string store = fmt::format("@{}P{} STG", guarded.guard->negated ? "!" : "", guarded.guard->predicate);
  CHECK(lines.instruction(guarded.scope.address).starts_with(store));
  CHECK_FALSE(lines.sites("fibonacci").at(0).guard);
}

TEST_CASE("files are named by their last components") {
  const Symbols& symbols = build("lines").symbols;
  const uint32_t line = Build::line("sum");
  const std::string whole = symbols.find_files("program.cu").at(0).path;
  for (const std::string& file : Names{whole, "symbols/program.cu", "./program.cu", "../symbols//program.cu"}) {
    CHECK(symbols.find_line(file, line).size() == 1);
  }
  for (const char* file : {"gram.cu", "other/program.cu", "/program.cu", ""})
    CHECK(symbols.find_line(file, line).empty());
  CHECK(symbols.find_line("program.cu", 0).empty());
}

TEST_CASE("a line with no code offers its neighbours") {
  for (const std::string& name : kBuildsWithLines) {
    CAPTURE(name);
    const Symbols& symbols = build(name).symbols;
    CHECK(build(name).sites("blank").empty());
    CHECK(symbols.lines_near("program.cu", Build::line("blank")) ==
          std::vector{Build::line("first"), Build::line("second")});
    CHECK(symbols.next_line_with_code("program.cu", Build::line("blank")) == Build::line("second"));
    CHECK_FALSE(symbols.next_line_with_code("program.cu", Build::line("between")));
    CHECK(symbols.lines_near("program.cu", 100000).size() == 1);
  }
}

TEST_CASE("functions are found however they are spelled") {
  const std::pair<const char*, size_t> counts[] = {
      {"scaled", 2},
      {"physics::scaled", 2},
      {"::physics::scaled<float>", 1},
      {"scaled< double >", 1},
      {"scaled<float>(float*, const float *, float)", 1},
      {"void physics::scaled<float>(float*, float const*, float)", 1},
      {"_ZN7physics6scaledIfEEvPT_PKS1_S1_", 1},
      {"Box::get", 1},
      {"Box<int>::get(int) const", 1},
      {"fibonacci", 1},
      {"recursive", 1},
      {"middle", 2},
      {"Tally::add_up", 1},
      {"scale<double>", 1},
      {"::scaled", 0},
      {"scaled(int)", 0},
      {"chemistry::scaled", 0},
      {"scal", 0},
      {"", 0},
  };
  for (const std::string& name : kBuildsWithLines) {
    for (const auto& [typed, count] : counts) {
      CAPTURE(name);
      const std::string spelling = typed;
      CAPTURE(spelling);
      CHECK(build(name).symbols.find_function(typed).size() == count);
    }
    const Names known = build(name).symbols.function_names();
    for (const char* plain : {"scaled", "inner", "get"}) CHECK(std::ranges::count(known, plain) == 1);
  }
}

TEST_CASE("a function's site is past its prologue, and so is that of its first line") {
  for (const std::string& name : kBuildsWithLines) {
    CAPTURE(name);
    const Symbols& symbols = build(name).symbols;
    const CodeAddress body = symbols.find_function("fibonacci").at(0).scope.address;
    CHECK(build(name).frames(body) == Names{Build::frame("fibonacci", "fibonacci")});
    CHECK(body > symbols.find_entries("fibonacci").at(0));
    CHECK(symbols.find_line("program.cu", Build::line("fibonacci") - 1).at(0).scope.address == body);
    CHECK(symbols.line_starts(std::vector{symbols.find_entries("loop").at(0).section}).at(0) ==
          symbols.find_function("loop").at(0).scope.address);
  }
}

TEST_CASE("with no line table there are still functions and offsets") {
  const Symbols& symbols = build("bare").symbols;
  const CodeAddress entry = symbols.find_entries("fibonacci").at(0);
  CHECK(symbols.find_function("fibonacci").at(0).scope.address == entry);
  CHECK(symbols.describe(entry + 0x40) == "fibonacci+0x40");
  CHECK(build("bare").frames(entry) == Names{"fibonacci:0"});
  CHECK(symbols.files().empty());
  CHECK(symbols.line_starts(std::vector{entry.section}).empty());
  CHECK_THROWS_AS(symbols.frames_at(entry + 0x100000), Error);
  CHECK_THROWS_AS(symbols.frames_at({1, 0}), Error);
}

TEST_CASE("the compiler's helpers do not inherit the kernel's last line") {
  const CodeAddress helper = build("lines").symbols.find_entries("__cuda_sm3x_div_rn_noftz_f32_slowpath").at(0);
  CHECK(build("lines").frames(helper + 32) == Names{"__cuda_sm3x_div_rn_noftz_f32_slowpath:0"});
}

TEST_CASE("every change of line is a line start") {
  Build& debug = build("debug");
  const CodeAddress body = debug.symbols.find_function("loop").at(0).scope.address;
  std::vector<uint32_t> lines;
  for (const CodeAddress start : debug.symbols.line_starts(std::vector{body.section})) {
    lines.push_back(debug.symbols.frames_at(start)[0].line->number - Build::line("before"));
  }
  CHECK(lines == std::vector<uint32_t>{0, 2, 3, 4, 2, 6, 7, 9, 10, 11});
}

// nvdisasm notes `//## File "F", line N`, innermost first, before the instructions that they apply to.
TEST_CASE("lines and inlined calls agree with nvdisasm at every instruction") {
  for (const std::string& name : kBuildsWithLines) {
    CAPTURE(name);
    const Build& subject = build(name);
    std::istringstream listing(run_nvdisasm(subject.cubin->image(), {"-c", "-gi"}));
    Names noted;
    bool after_instruction = true;
    uint32_t section = 0, compared = 0;
    for (std::string text; std::getline(listing, text);) {
      if (text.starts_with(".text.")) section = subject.cubin->find_section(text.substr(0, text.size() - 1)).value();
      if (text.starts_with(".text.") || text.starts_with("$")) noted.clear();
      if (const size_t file = text.find("//## File \""); file != std::string::npos) {
        if (std::exchange(after_instruction, false)) noted.clear();
        noted.push_back(text.substr(file + 10, text.find(" inlined at") - file - 10));
      } else if (const size_t offset = text.find(" /*"); offset != std::string::npos && !noted.empty()) {
        after_instruction = true;
        Names found;
        const auto at = static_cast<uint32_t>(std::stoul(text.substr(offset + 3), nullptr, 16));
        const std::vector<SourceFrame> frames = subject.symbols.frames_at({section, at});
        for (const SourceFrame& frame : frames) {
          if (frame.line) found.push_back(fmt::format("\"{}\", line {}", frame.line->file.path, frame.line->number));
        }
        for (std::string& note : noted) note = std::filesystem::path(note).lexically_normal();
        // The line table of a -G build has no inlined calls, and is wrong at the start of this one.
        if (name.starts_with("debug")) found.resize(1);
        if (name.starts_with("debug") && frames[0].function == "Tally::Tally") continue;
        const bool padding = text.find("NOP") != std::string::npos || text.find("BRA") != std::string::npos;
        if (padding && (found.empty() || found[0].empty())) continue;
        CAPTURE(text);
        // A YIELD is given the line of the loop that it begins.
        if (text.find("YIELD") != std::string::npos) {
          REQUIRE(frames == subject.symbols.frames_at({section, at + 16}));
          continue;
        }
        REQUIRE(found == noted);
        ++compared;
      }
    }
    CHECK(compared > 150);
  }
}

}  // namespace warpstop::symbols::fixture
