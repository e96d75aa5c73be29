// Conditions, formatted text and users' own commands.
#include <algorithm>

#include "runtime/api/printf_format.h"
#include "runtime/debugger/requests/convenience.h"
#include "runtime/debugger/requests/operands.h"
#include "runtime/debugger/requests/requests.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

Error wrong_operand(std::string_view text, const symbols::Type& type, std::string_view wanted) {
  if (type.kind == symbols::Type::Kind::kOpaque) return Error("The type of {} is not known: cast it.", printable(text));
  return Error("{} is a \"{}\", not {}.", printable(text), printable(symbols::type_name(type)), wanted);
}

std::string string_in_memory(Viewpoint& view, const expression::Value& pointer, std::optional<uint32_t> most) {
  constexpr size_t kLongestString = 65536;
  if (pointer.bits() == 0 && pointer.space == expression::Space::kGeneric) return "(null)";
  std::string text;
  while (!most || text.size() < *most) {
    char letter = 0;
    view.evaluator().spaces().read(view.thread(), pointer.space, pointer.bits() + text.size(),
                                   writable_bytes_of(letter));
    if (letter == 0) break;
    if (text.size() == kLongestString) throw Error("The string has no end within {} bytes.", kLongestString);
    text += letter;
  }
  return text;
}

std::string converted_operand(Session& session, Viewpoint& view, const api::PrintfConversion& conversion,
                              const std::string& text) {
  using Kind = symbols::Type::Kind;
  if (const api::Text literal = string_operand(text)) return api::format_string(conversion, *literal);
  expression::Value value = known_operand(session, view, text);
  if (value.type->kind == Kind::kArray && conversion.takes_string() && !value.bytes.empty()) {
    const std::string_view all(reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size());
    return printable_lines(api::format_string(conversion, all.substr(0, all.find('\0'))));
  }
  if (value.type->kind == Kind::kArray) value = view.address_in(text);
  const symbols::Type& type = *value.type;
  if (conversion.takes_string()) {
    if (type.kind != Kind::kPointer && !type.is_integral()) throw wrong_operand(text, type, "a string");
    return printable_lines(api::format_string(conversion, string_in_memory(view, value, conversion.precision)));
  }
  if (!type.is_scalar() || type.size > sizeof(uint64_t)) throw wrong_operand(text, type, "a number of up to 64 bits");
  const long double number = expression::number_in(value);
  if (type.is_floating()) return printable_lines(api::format_double(conversion, static_cast<double>(number)));
  return printable_lines(type.is_signed ? api::format_signed(conversion, static_cast<int64_t>(number))
                                        : api::format_unsigned(conversion, value.bits()));
}

}  // namespace

expression::Value known_operand(Session& session, Viewpoint& view, std::string_view text) {
  expression::Value value = SteppingExpression(text).evaluate(session, view);
  if (!value.unavailable.empty()) throw Error("{} is unavailable: {}.", printable(text), value.unavailable);
  if (value.type->kind != symbols::Type::Kind::kReference) return value;
  const symbols::TypeRef target = value.type->target;
  if (target->size > expression::kLargestValue) throw Error("What {} refers to is too large.", printable(text));
  expression::Value referred{target, Bytes(target->size)};
  view.evaluator().spaces().read(view.thread(), expression::Space::kGeneric, value.bits(), referred.bytes);
  return referred;
}

api::Text string_operand(std::string_view text) {
  if (text.size() < 2 || text.front() != '"' || text.back() != '"') return std::nullopt;
  return api::without_escapes(text.substr(1, text.size() - 2));
}

api::Truth serve(Session& session, const api::TestExpression& request) {
  Viewpoint view(session, request.scope);
  const expression::Value value = known_operand(session, view, request.expression);
  if (!value.type->is_scalar()) throw wrong_operand(request.expression, *value.type, "a number or a pointer");
  return {expression::number_in(value) != 0};
}

api::PlainText serve(Session& session, const api::FormatText& request) {
  const api::PrintfFormat format = api::parse_printf(request.arguments);
  Viewpoint view(session, request.scope);
  std::string text = format.literals.front();
  for (size_t index = 0; index < format.conversions.size(); ++index) {
    text += converted_operand(session, view, format.conversions[index], format.expressions[index]);
    text += format.literals[index + 1];
    if (text.size() > expression::kLargestValue) throw Error("The text is over {} bytes.", expression::kLargestValue);
  }
  return {std::move(text)};
}

api::Done serve(Session& session, const api::DefineCommand& request) {
  if (!session.definitions.contains(request.name) && session.definitions.size() >= api::DefineCommand::kMostDefined) {
    throw Error("At most {} commands can be defined.", api::DefineCommand::kMostDefined);
  }
  session.definitions[request.name] = request;
  return {};
}

api::Done serve(Session& session, const api::NoteExit& request) {
  set_own_convenience(session, "$_exitcode", request.status);
  set_own_convenience(session, "$_exitsignal", request.signal);
  return {};
}

}  // namespace warpstop::debugger
