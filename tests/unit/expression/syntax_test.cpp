#include "runtime/expression/syntax.h"

#include <doctest/doctest.h>

#include <random>

#include "runtime/expression/evaluator.h"

namespace warpstop::expression {
namespace {

/// A tree in prefix form, with every bracket shown.
std::string outline(const Syntax& syntax) {
  std::string head = syntax.text;
  if (syntax.kind == Syntax::Kind::kNumber) head = std::to_string(syntax.bits);
  if (syntax.kind == Syntax::Kind::kAssign) head += "=";
  if (syntax.kind == Syntax::Kind::kChoice) head = "?";
  if (syntax.kind == Syntax::Kind::kIndex) head = "[]";
  if (syntax.kind == Syntax::Kind::kMember) head = "." + head;
  if (syntax.kind == Syntax::Kind::kSizeof) head = "sizeof";
  if (syntax.kind == Syntax::Kind::kCast || syntax.kind == Syntax::Kind::kTypeName) {
    head = "<" + syntax.type.base;
    for (const TypeName::Layer& layer : syntax.type.layers)
      head += layer.count ? fmt::format("[{}]", *layer.count) : "*";
    head += ">";
  }
  for (const Syntax& operand : syntax.operands) head += " " + outline(operand);
  return syntax.operands.empty() ? head : "(" + head + ")";
}

std::string outline_of(std::string_view text) { return outline(Expression::parse(text).root()); }

std::string syntax_error(std::string_view text) {
  try {
    return "accepted: " + outline_of(text);
  } catch (const Error& error) {
    return error.what();
  }
}

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST_CASE("postfix, casts and gdb's additions parse") {
  CHECK(outline_of("a[i]@n + 1") == "(@ ([] a i) (+ n 1))");
  CHECK(outline_of("-p->next.x") == "(- (.x (.next (-> p))))");
  CHECK(outline_of("(@shared float*)1024") == "(<float*> 1024)");
  CHECK(outline_of("(const struct Node * const *)p") == "(<Node**> p)");
  CHECK(outline_of("*(float(*)[2][3])p") == "(* (<float[3][2]*> p))");
  CHECK(outline_of("{int}16") == "(* (<int*> 16))");
  CHECK(outline_of("sizeof(long long) * sizeof x") == "(* (sizeof <long long>) (sizeof x))");
  CHECK(outline_of("a = b += c ? d : e") == "(= a (+= b (? c d e)))");
  CHECK(outline_of("ns::v + 'Pair<float>' + 'a' + $R4 + $$2") == "(+ (+ (+ (+ ns::v Pair<float>) 97) $R4) $$2)");
  CHECK(outline_of("max(a, 1'000)") == "(max a 1000)");
}

TEST_CASE("a name in brackets before a sign is a cast only if it is a type") {
  const Expression value = Expression::parse("(real)-x");
  CHECK(outline(value.root()) == "(- real x)");
  CHECK(value.depends_on_type_names());
  CHECK(outline(Expression::parse("(real)-x", [](std::string_view) { return true; }).root()) == "(<real> (- x))");
  CHECK(outline_of("(real)x") == "(<real> x)");
}

TEST_CASE("text as it is pasted or saved parses like clean text") {
  CHECK(outline_of("\xef\xbb\xbf a\xc2\xa0+\tgröße\r\n") == "(+ a größe)");
}

TEST_CASE("errors point at the place") {
  CHECK(syntax_error("a + * ") == "A syntax error in expression: expected a value.\n  a + * \n        ^");
  CHECK(syntax_error("(a + b") == "A syntax error in expression: expected ')'.\n  (a + b\n        ^");
  CHECK(syntax_error("größe b") == "A syntax error in expression: expected an operator.\n  größe b\n        ^");
  CHECK(syntax_error("1 + 09") == "Invalid number \"09\".\n  1 + 09\n      ^");
  CHECK(syntax_error("a \x1b") == "Invalid character '\\x1b' in expression.\n  a \\x1b\n    ^");
  CHECK(syntax_error("18446744073709551616").starts_with("Numeric constant out of range."));
  CHECK(syntax_error("(@share int*)0").starts_with("A syntax error in expression: expected global, shared"));
  CHECK(syntax_error("(long float)0").starts_with("There is no type \"long float\"."));
  CHECK(syntax_error("'a").starts_with("Unmatched single quote."));
}

TEST_CASE("length and nesting are limited") {
  CHECK(outline_of(repeated("(", kDeepestExpression) + "1" + repeated(")", kDeepestExpression)) == "1");
  CHECK(outline_of(repeated(" ", kLongestExpression - 1) + "1") == "1");
  CHECK(syntax_error(repeated(" ", kLongestExpression) + "1") ==
        "The expression is 4097 bytes long; the limit is 4096.");
  for (const char* level : {"(", "!", "1+", "a=", "a[", "a.", "f(", "(int)", "sizeof ", "1?1:", "1,"}) {
    CAPTURE(level);
    CHECK(syntax_error(repeated(level, 200) + "a").starts_with("The expression is nested more than 64 deep."));
  }
}

TEST_CASE("a random tree, written with only the brackets that C needs, parses back to itself") {
  const std::vector<std::vector<std::string>> levels{
      {"||"},       {"&&"}, {"|"},      {"^"},          {"&"}, {"==", "!="}, {"<", ">", "<=", ">="},
      {"<<", ">>"}, {"@"},  {"+", "-"}, {"*", "/", "%"}};
  struct Written {
    std::string text, tree;
    size_t level;
  };
  std::mt19937 random(1);
  const auto within = [](const Written& part, size_t level) {
    return part.level < level ? "(" + part.text + ")" : part.text;
  };
  const std::function<Written(int)> make = [&](int depth) -> Written {
    const std::string leaf = random() % 2 == 0 ? std::to_string(random() % 1000) : fmt::format("v{}", random() % 10);
    if (depth == 0) return {leaf, leaf, levels.size() + 1};
    const Written a = make(static_cast<int>(random() % depth)), b = make(depth - 1);
    const size_t level = random() % (levels.size() + 2);
    if (level > levels.size())
      return {within(a, level) + "[" + b.text + "]", fmt::format("([] {} {})", a.tree, b.tree), level};
    if (level == levels.size()) {
      const char symbol = "-+*&!~"[random() % 6];
      return {fmt::format("{} {}", symbol, within(b, level)), fmt::format("({} {})", symbol, b.tree), level};
    }
    const std::string& symbol = levels[level][random() % levels[level].size()];
    return {fmt::format("{} {} {}", within(a, level), symbol, within(b, level + 1)),
            fmt::format("({} {} {})", symbol, a.tree, b.tree), level};
  };
  for (int i = 0; i < 1000; ++i) {
    const Written written = make(1 + i % 6);
    CAPTURE(written.text);
    REQUIRE(outline_of(written.text) == written.tree);
  }
}

TEST_CASE("any run of tokens gives a value or an Error for the user") {
  const std::vector<std::string> words{
      "(",      ")",    "[",    "]",      "{",      "}",      "*",      "&",      "-",        "/",   "%",
      "<<",     "=",    "?",    ":",      ",",      ".",      "->",     "@",      "::",       "0",   "1",
      "-1",     "2.5f", "0x",   "'",      "\\",     "$",      "$1",     "$v",     "$R1",      "x",   "int",
      "float2", "half", "void", "shared", "sizeof", "isnan(", "(char)", "(int*)", "(int[2])", "\xff"};
  std::mt19937 random(2);
  History history{{{symbols::builtin_type("float2"), Bytes(8)}}};
  int values = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string text;
    for (size_t count = 1 + random() % 7; count > 0; --count)
      text += words[random() % words.size()] + (random() % 2 == 0 ? " " : "");
    CAPTURE(text);
    try {
      const Value value = Evaluator(&history).evaluate(Expression::parse(text), {}, {});
      REQUIRE(value.bytes.size() == value.type->size);
      ++values;
    } catch (const Error& error) {
      REQUIRE_FALSE(std::string_view(error.what()).starts_with("internal error"));
    }
  }
  CHECK(values > 300);
}

}  // namespace
}  // namespace warpstop::expression
