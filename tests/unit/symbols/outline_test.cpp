#include "runtime/symbols/source_outline.h"
#include "tests/unit/symbols/fixture.h"

namespace warpstop::symbols::fixture {

TEST_CASE("a statement is unreachable when every path before it jumps away") {
  const auto is_unreachable = [](const std::string& before, const std::string& after = "") {
    const std::vector<std::string> lines{"void f() { for (;;) {", before, "T x = {a ? (int)b : 1};", after + "} }"};
    return SourceOutline(lines).follows_jump(3);
  };
  CHECK(is_unreachable("continue;"));
  CHECK(is_unreachable("if (a) break; else if (b) { return; } else continue;"));
  CHECK(is_unreachable("break; if (a) { y = 1; } while (b) y = 2; switch (c) { case 0: y = 3; }"));
  CHECK(is_unreachable("break; if (a) {", "}"));
  CHECK(is_unreachable("if (a) { break; if (b) {} } else { continue; }"));
  CHECK(is_unreachable("switch (a) { case 0: y = 1; case 1: { return; } break; default: continue; }"));
  CHECK(is_unreachable("switch (a) { default: while (b) { break; } switch (c) { case 0: break; } return; }"));

  CHECK_FALSE(is_unreachable("switch (a) { case 0: return; }"));
  CHECK_FALSE(is_unreachable("switch (a) { case 0: if (b) break; default: return; }"));
  CHECK_FALSE(is_unreachable("switch (a) { case 0: switch (b) { default: y = 1; } return; }"));
  CHECK_FALSE(is_unreachable("if (b) switch (a) { default: return; }"));
  CHECK_FALSE(is_unreachable("if (a) break;"));
  CHECK_FALSE(is_unreachable("if (a) y = 1; else if (b) return; else continue;"));
  CHECK_FALSE(is_unreachable("if (a) if (b) return; else continue;"));
  CHECK_FALSE(is_unreachable("do { break; } while (a);"));
  CHECK_FALSE(is_unreachable("auto g = [] { return 1; };"));
  CHECK_FALSE(is_unreachable("switch (a) { case 0: { break; } case 1:", "}"));
  CHECK_FALSE(is_unreachable("switch (a) { default: { break; } }"));
  CHECK_FALSE(is_unreachable("goto on; if (a) { on: y = 1; }"));
  CHECK_FALSE(is_unreachable("struct A { A() : m{1} { return; } void g() {", "} };"));
  const std::vector<std::string> conditional{"void f() {", "#if A", "return;", "#endif", "y = 1;", "x = 1;", "}"};
  CHECK_FALSE(SourceOutline(conditional).follows_jump(6));
}

TEST_CASE("the loops around a line are counted, with or without braces") {
  const std::vector<std::string> lines{"void f() { do {", "if (a) for (;;)", "x = 1;",         "while (b) {",
                                       "x = 2;",          "x = 3;",          "} } while (c);", "x = 4; }"};
  const SourceOutline outline(lines);
  CHECK(outline.loops_around(3) == 2);
  CHECK(outline.loops_around(6) == 2);
  CHECK(outline.loops_around(8) == 0);
  CHECK(outline.is_whole_loop_body(3));
  CHECK_FALSE(outline.is_whole_loop_body(5));
  CHECK_FALSE(outline.is_whole_loop_body(8));
}

}  // namespace warpstop::symbols::fixture
