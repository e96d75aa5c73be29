#include "runtime/debugger/requests/arrays.h"

#include "runtime/debugger/describe.h"
#include "runtime/debugger/printing/npy.h"
#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/stored_values.h"
#include "runtime/debugger/requests/viewpoint.h"
#include "runtime/expression/operand.h"
#include "runtime/expression/survey.h"
#include "support/files.h"
#include "support/process.h"
#include "support/sizes.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

using ArrayKind = symbols::Type::Kind;

constexpr uint64_t kLargestGathered = 1 << 30;  // in bytes

symbols::TypeRef without_reference(const symbols::TypeRef& type) {
  return type->kind == ArrayKind::kReference ? type->target : type;
}

Bytes read_range(Viewpoint& view, expression::Space space, uint64_t address, uint64_t size) {
  if (size > kLargestGathered)
    throw Error("That is {}, and the limit is {}. Ask for a part.", size_text(size), size_text(kLargestGathered));
  Bytes bytes(size);
  if (size > 0) view.evaluator().spaces().read(view.thread(), space, address, bytes);
  return bytes;
}

/// Unlike `print`, it follows a reference, and takes an array that is too large to show.
expression::Value whole_value(Viewpoint& view, const expression::Expression& wanted) {
  const symbols::TypeRef type = without_reference(view.type_of(wanted));
  if (type->kind == ArrayKind::kArray && type->size > expression::kLargestValue) {
    const expression::Value start = view.address_in(wanted.text());
    return {type, read_range(view, start.space, start.bits(), type->size)};
  }
  expression::Value value = view.evaluate(wanted);
  if (!value.unavailable.empty()) throw Error("The value is unavailable: {}.", value.unavailable);
  if (value.type->kind != ArrayKind::kReference) return value;
  return {type, read_range(view, expression::Space::kGeneric, value.bits(), type->size)};
}

std::vector<uint64_t> extents_of(Viewpoint& view, const std::vector<std::string>& shape) {
  constexpr size_t kMostAxes = 8;
  if (shape.size() > kMostAxes) throw Error("A shape has at most {} extents.", kMostAxes);
  std::vector<uint64_t> extents;
  for (uint64_t count = 1; const std::string& text : shape) {
    const expression::Value value = whole_value(view, parse_without_assignment(text));
    if (!value.type->is_integral() || expression::number_in(value) < 1)
      throw Error("An extent is a positive integer, and {} is {}.", printable(text), expression::format_value(value));
    if (expression::number_in(value) * count > kLargestGathered)
      throw Error("A shape has at most {} elements.", kLargestGathered);
    count *= extents.emplace_back(value.bits());
  }
  return extents;
}

uint64_t elements_in(std::span<const uint64_t> shape) {
  uint64_t count = 1;
  for (const uint64_t extent : shape) count *= extent;
  return count;
}

GatheredArray gather_across(Session& session, Viewpoint& view, const expression::Expression& wanted,
                            const api::Text& filter) {
  const LaunchShape& shape = session.target().launch().shape;
  const auto test = filter ? std::optional(parse_without_assignment(*filter)) : std::nullopt;
  expression::Survey survey = expression::survey(view.evaluator(), view.frame(), wanted, test ? &*test : nullptr);
  if (survey.samples.empty()) {
    if (survey.missing.empty()) throw Error("No saved thread passes the condition.");
    throw Error("No saved thread has a value: {}", survey.missing.front().what);
  }
  GatheredArray array{{.shape = {survey.samples.size()}, .threads = survey.samples.size()}};
  array.element = peel_arrays(common_type(survey), array.summary.shape);
  for (const expression::Tally& reason : survey.missing)
    array.summary.missing.push_back({{}, reason.what, reason.threads, thread_of(shape, reason.first)});
  for (const expression::Survey::Sample& sample : survey.samples) array.threads.push_back(sample.thread);
  array.bytes = std::move(survey.bytes);
  return array;
}

GatheredArray gather_in_thread(Viewpoint& view, const expression::Expression& wanted) {
  expression::Value value = whole_value(view, wanted);
  GatheredArray array{.bytes = std::move(value.bytes)};
  array.element = peel_arrays(value.type, array.summary.shape);
  return array;
}

GatheredArray gather_pointed_to(Viewpoint& view, const std::string& pointer, const std::vector<uint64_t>& extents) {
  if (extents.empty()) {
    throw Error("The length of {0} is not known. Give it, as in \"{0} shape 16,16\" or \"{0}[0]@256\".",
                printable(pointer));
  }
  const expression::Value start = view.address_in(pointer);
  GatheredArray array{{.shape = extents}};
  std::vector<uint64_t> inner;
  array.element = peel_arrays(start.type->target, inner);
  if (array.element->size == 0 || array.element->size > kLargestGathered)
    throw Error("The elements of {} are not known: cast it to another pointer type.", printable(pointer));
  array.bytes = read_range(view, start.space, start.bits(), elements_in(extents) * array.element->size);
  return array;
}

std::string dump_path(const std::string& name) {
  if (name.empty()) throw Error("A file name is needed.");
  return absolute_path(expand_file_name(name));
}

Bytes memory_between(Viewpoint& view, const std::string& first, const std::string& last) {
  for (const std::string& text : {first, last}) parse_without_assignment(text);
  const expression::Value start = view.address_in(first), end = view.address_in(last);
  if (end.space != start.space && end.space != expression::Space::kGeneric)
    throw Error("The two addresses are in different kinds of memory.");
  if (end.bits() <= start.bits()) throw Error("Invalid memory address range (start >= end).");
  return read_range(view, start.space, start.bits(), end.bits() - start.bits());
}

}  // namespace

GatheredArray gather_array(Session& session, const api::ArraySource& source) {
  Viewpoint view(session, source.scope);
  const expression::Expression wanted = parse_without_assignment(source.expression);
  const std::vector<uint64_t> extents = extents_of(view, source.shape);
  const symbols::TypeRef type = without_reference(view.type_of(wanted));
  const bool has_no_length = type->kind == ArrayKind::kPointer || (type->kind == ArrayKind::kArray && type->count == 0);
  GatheredArray array = source.filter || type->is_arithmetic() ? gather_across(session, view, wanted, source.filter)
                        : has_no_length                        ? gather_pointed_to(view, source.expression, extents)
                                                               : gather_in_thread(view, wanted);
  array.summary.type = printable(symbols::type_name(*array.element));
  if (extents.empty()) return array;
  if (const uint64_t count = elements_in(array.summary.shape); count != elements_in(extents))
    throw Error("That shape has {} elements, but there are {} values.", elements_in(extents), count);
  array.summary.shape = extents;
  return array;
}

api::DumpedArray serve(Session& session, const api::DumpArray& request) {
  const std::string path = dump_path(request.file);
  const GatheredArray array = gather_array(session, request);
  write_file(path, npy_file(array.element, array.summary.shape, array.bytes));
  return {array.summary, path};
}

api::DumpedBytes serve(Session& session, const api::DumpBytes& request) {
  const std::string path = dump_path(request.file);
  Viewpoint view(session, request.scope);
  const Bytes bytes = request.end ? memory_between(view, request.expression, *request.end)
                                  : whole_value(view, parse_without_assignment(request.expression)).bytes;
  write_file(path, bytes);
  return {path, bytes.size()};
}

}  // namespace warpstop::debugger
