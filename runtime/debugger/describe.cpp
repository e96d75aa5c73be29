#include "runtime/debugger/describe.h"

#include "runtime/debugger/reporter.h"
#include "runtime/symbols/names.h"
#include "support/cpp_names.h"
#include "support/text.h"

namespace warpstop::debugger {

std::string shown_name(std::string_view symbol) { return shortened(symbols::FunctionName::of(symbol).qualified); }

std::string shown_address(const symbols::Symbols& symbols, cubin::CodeAddress address) {
  return printable(shortened_before_offset(symbols.describe(address)));
}

api::Kernel kernel_of(const device::Launch& launch, std::optional<uint64_t> number) {
  return {symbols::FunctionName::of(launch.kernel).qualified, launch.kernel, launch.shape.grid, launch.shape.block,
          number};
}

api::Kernel kernel_of(const StreamLaunch& launch, uint64_t number) {
  return {launch.armed->name.name, launch.armed->name.symbol, launch.shape.grid, launch.shape.block, number};
}

api::Thread thread_of(const LaunchShape& shape, ThreadId id) {
  return {shape.grid.unflatten(id.block), shape.block.unflatten(id.thread)};
}

api::Place place_of(const symbols::Symbols& symbols, symbols::Scope scope) {
  const std::vector<symbols::SourceFrame> frames = symbols.frames_at(scope.address);
  const symbols::SourceFrame& frame = frames[std::min<size_t>(scope.inline_level, frames.size() - 1)];
  if (!frame.line) return {symbols.describe(scope.address), frame.function};
  return {symbols.describe(scope.address), frame.function, frame.line->file.base_name(), frame.line->file.path,
          frame.line->number};
}

void Reporter::refuse(std::string_view kernel, std::string_view reason) {
  const std::string name = kernel.empty() ? "A kernel" : shown_name(kernel);
  publish_once(api::Notice{.message = fmt::format("{} runs untouched: {}", name, reason), .undebugged = true});
}

}  // namespace warpstop::debugger
