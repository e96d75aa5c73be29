#include "tests/unit/symbols/fixture.h"

namespace warpstop::symbols::fixture {
namespace {

Names declarations(const std::vector<Variable>& variables) {
  Names all;
  for (const Variable& variable : variables) all.push_back(type_name(*variable.type, variable.name));
  return all;
}

std::string why_unavailable(const Variable& variable) {
  const auto* unavailable = std::get_if<Unavailable>(&variable.location);
  return unavailable == nullptr ? "it is available" : unavailable->reason;
}

std::string register_of(const Build& subject, CodeAddress address, const std::string& name) {
  const Variable variable = subject.symbols.find_variable({address}, name).value();
  return fmt::format("R{}", std::get<InPieces>(variable.location).pieces.at(0).number);
}

}  // namespace

TEST_CASE("a scope has its parameters, then its locals from the inside out") {
  for (const std::string& name : kDebugBuilds) {
    CAPTURE(name);
    CHECK(declarations(build(name).symbols.variables_in(build(name).scope("sum"))) ==
          Names{"float *out", "const float *in", "int n", "float item", "int k", "float sum"});
    CHECK(type_name(*build(name).variable("shadow", "wide").type) == "int");
    CHECK(type_name(*build(name).variable("values", "wide").type) == "double");
    CHECK(type_name(*build(name).variable("values", "mine").type) == "Particle &");
    CHECK_FALSE(build(name).symbols.find_variable(build(name).scope("guarded"), "k"));
  }
}

TEST_CASE("each inlined frame has its own variables") {
  const Symbols& symbols = build("debug").symbols;
  const CodeAddress address = build("debug").scope("inner").address;
  CHECK(declarations(symbols.variables_in({address, 0})) == Names{"const int *p"});
  CHECK(declarations(symbols.variables_in({address, 1})) == Names{"const int *p", "int one"});
  CHECK(declarations(symbols.variables_in({address, 3})) == Names{"int *out", "const int *in"});
  CHECK(symbols.variables_in({address, 4}).empty());
  CHECK(why_unavailable(symbols.find_variable({address, 1}, "one").value()) == "not assigned yet");
}

TEST_CASE("variables are in the registers that the instructions use") {
  for (const std::string& name : kDebugBuilds) {
    CAPTURE(name);
    Build& subject = build(name);
    const CodeAddress square = subject.next_with(subject.scope("sum").address, "FMUL");
    CHECK(subject.instruction(square).ends_with(fmt::format(", {0}, {0}", register_of(subject, square, "item"))));
    const CodeAddress add = subject.next_with(square, "FADD");
    CHECK(subject.instruction(add).find(fmt::format(", {},", register_of(subject, add, "sum"))) != std::string::npos);
  }
  CHECK(std::get<InPieces>(build("debug").variable("values", "wide").location).pieces.size() == 2);
  CHECK(std::get<InPieces>(build("debug").variable("values", "narrow").location).pieces.at(0).size == 2);
}

TEST_CASE("a variable is unavailable until it has been assigned") {
  for (const std::string& name : kDebugBuilds) {
    CAPTURE(name);
    const Build& subject = build(name);
    CHECK(why_unavailable(subject.variable("before", "sum")) == "not assigned yet");
    CHECK(why_unavailable(subject.variable("item", "item")) == "not assigned yet");
    const Scope start = subject.symbols.find_function("values").at(0).scope;
    for (const char* local : {"array", "box", "narrow", "mine"}) {
      CHECK(why_unavailable(subject.symbols.find_variable(start, local).value()) == "not assigned yet");
    }
    const Scope prologue{subject.symbols.find_entries("fibonacci").at(0)};
    CHECK(why_unavailable(subject.symbols.find_variable(prologue, "n").value()).ends_with("prologue"));
  }
}

TEST_CASE("a function on one line still has a body, where its parameters are set up") {
  for (const std::string& name : kDebugBuilds) {
    CAPTURE(name);
    CHECK(build(name).scope("twice") == build(name).symbols.find_function("twice").at(0).scope);
    CHECK(why_unavailable(build(name).variable("twice", "x")) == "it is available");
  }
}

TEST_CASE("in a kernel's prologue its parameters are where the launch put them") {
  const Symbols& symbols = build("debug").symbols;
  const Variable copy = symbols.find_variable({symbols.find_entries("values").at(0)}, "copy").value();
  CHECK(std::get<InParameters>(copy.location).offset == 16);
  CHECK(std::holds_alternative<InLocal>(build("debug").variable("values", "copy").location));
}

TEST_CASE("variables in memory have their spaces") {
  for (const std::string& name : kDebugBuilds) {
    CAPTURE(name);
    const Build& subject = build(name);
    const uint32_t reserved = name == "debug.sm_75" ? 0 : 0x400;
    CHECK(std::get<InShared>(subject.variable("values", "tile").location).address == reserved);
    CHECK(std::get<InShared>(subject.variable("values", "dynamic").location).address == reserved + 128);
    CHECK(std::get<InConstant>(subject.variable("values", "gravity").location).symbol == "_ZN7physics7gravityE");
    CHECK(std::get<InGlobal>(subject.variable("values", "physics::steps").location).symbol == "_ZN7physics5stepsE");
    CHECK(std::get<InGlobal>(subject.variable("values", "calls").location).symbol.ends_with("5calls"));
    CHECK_FALSE(subject.symbols.find_variable(subject.scope("sum"), "calls"));
    CHECK(std::get<InLocal>(subject.variable("values", "array").location).base == 1);
  }
  const InParameters n = std::get<InParameters>(build("debug").variable("sum", "n").location);
  CHECK(n.offset == 16);
  CHECK(n.bank_offset == 0x220);
  CHECK(type_name(*build("debug.linked").variable("sum", "bias").type) == "int");
}

TEST_CASE("a struct has its base, bit-fields, arrays, anonymous union and a pointer to itself") {
  const TypeRef particle = build("debug").symbols.find_type("Particle");
  REQUIRE(particle);
  Names members;
  for (const Member& member : particle->members) {
    members.push_back(fmt::format("{}{} @{}.{}:{}", member.is_base ? "base " : "", type_name(*member.type, member.name),
                                  member.offset, member.bit_offset, member.bit_size));
  }
  CHECK(members == Names{"base Base Base @0.0:0", "float4 position @16.0:0", "unsigned int low @32.0:3",
                         "int high @32.3:11", "Colour colour @36.0:0", "Mode mode @40.0:0",
                         "Count counts[2][3] @42.0:0", "const Particle *next @56.0:0", "union {...} @64.0:0"});
  CHECK(particle->size == 80);
  CHECK(particle->members[7].type->target->members.size() == members.size());
}

TEST_CASE("types and enumerators are found by name") {
  const Symbols& symbols = build("debug").symbols;
  CHECK(symbols.find_type("physics::Box<int>")->members.at(0).name == "content");
  CHECK(symbols.find_type("Count")->size == 2);
  CHECK(symbols.find_type("long unsigned int")->name == "unsigned long");
  CHECK_FALSE(symbols.find_type("Box"));
  CHECK_FALSE(symbols.find_type("sum"));
  CHECK(build("debug").variable("values", "h").type->kind == Type::Kind::kFloat);
  CHECK(build("debug").variable("values", "b").type->kind == Type::Kind::kBfloat16);

  const auto value_of = [&](const char* name) {
    return std::get<KnownValue>(symbols.find_enumerator(name)->location).bytes;
  };
  CHECK(ByteReader(value_of("kBelow"), "value").read<int32_t>() == -2);
  CHECK(value_of("Colour::kGreen") == value_of("kGreen"));
  CHECK(value_of("Mode::kOn") == Bytes{std::byte{200}});
  CHECK_FALSE(symbols.find_enumerator("Colour::kOn"));
}

TEST_CASE("a type that outlives its symbols is not leaked, and stays safe to use") {
  std::weak_ptr<const Type> watched;
  {
    const TypeRef particle = Build("debug").symbols.find_type("Particle");
    CHECK(type_name(*particle->members.at(7).type) == "void *");
    watched = particle;
  }
  CHECK(watched.expired());
}

TEST_CASE("optimized kernels have typed parameters and sized variables") {
  for (const char* name : {"lines", "lines.sm_86", "lines.linked", "bare"}) {
    CAPTURE(std::string(name));
    const Symbols& symbols = build(name).symbols;
    const auto scope_of = [&](const char* function) { return symbols.find_function(function).at(0).scope; };
    CHECK(declarations(symbols.variables_in(scope_of("scaled<double>"))) ==
          Names{"double *arg0", "const double *arg1", "double arg2"});
    const std::vector<Variable> values = symbols.variables_in(scope_of("values"));
    CHECK(declarations(values) == Names{"Particle *arg0", "Particle arg1", "__half arg2", "__nv_bfloat16 arg3",
                                        "unsigned char arg4", "float2 arg5"});
    CHECK(values[1].type->kind == Type::Kind::kOpaque);
    CHECK(values[1].type->size == 80);
    CHECK(std::get<InParameters>(values[5].location).offset == 104);
    CHECK(declarations(symbols.variables_in(scope_of("recursive"))) ==
          Names{"<8 bytes of unknown type> arg0", "<4 bytes of unknown type> arg1"});
    CHECK(symbols.variables_in(scope_of("fibonacci")).empty());
    CHECK(symbols.find_variable(scope_of("loop"), "gravity")->type->size == 12);
    CHECK(symbols.find_variable(scope_of("values"), "calls"));
    CHECK_FALSE(symbols.find_variable(scope_of("loop"), "sum"));
  }
  CHECK(type_name(*build("lines").variable("inner", "arg1").type) == "const int *");
}

}  // namespace warpstop::symbols::fixture
