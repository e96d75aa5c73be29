#include "runtime/debugger/origin/host_frames.h"

#include <algorithm>
#include <filesystem>

#include "runtime/debugger/origin/host_symbols.h"
#include "runtime/host/loaded_objects.h"
#include "runtime/symbols/names.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

using host::Frame;

std::string base_name_of(const std::string& path) { return std::filesystem::path(path).filename(); }

bool begins_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

bool is_cuda_module(const std::string& path) {
  return begins_with_any(base_name_of(path), {"libcuda.", "libcudart", "libcupti", "libwarpstop."});
}

bool is_library_path(const std::string& path) {
  return begins_with_any(path, {"/usr/lib", "/lib", "/usr/include/", "/usr/local/cuda", "<frozen "}) ||
         holds_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3.", "/torchinductor_", "/.triton/",
                          "/include/c++/", "/include/cccl/", "/include/cub/", "/include/thrust/"}) ||
         begins_with_any(base_name_of(path), {"libtorch", "libc10", "libcublas", "libcudnn", "libnccl", "libpython"});
}

/// Python code that was made at run time, as torch.compile's launchers are. That names its files by a hash.
bool is_generated(const Frame& frame) {
  constexpr size_t kHashedName = 55;
  const std::string name = base_name_of(frame.path);
  const bool is_hashed = name.size() == kHashedName && name.ends_with(".py") &&
                         frame.path.ends_with(fmt::format("/{}/{}", name.substr(1, 2), name));
  return is_hashed || begins_with_any(frame.path, {"<string>", "<eval_with_key>"});
}

/// The runtime may be linked into the program, where only these of its functions have telling names.
bool is_runtime_function(std::string_view function) {
  return begins_with_any(function, {"cudaLaunch", "__cudaLaunch", "cudaGraphLaunch", "cudaMalloc", "cudaFree",
                                    "cudaHostAlloc", "cudaHostRegister", "cudaHostUnregister"});
}

bool is_launch_stub(const Frame& frame) { return holds_any(frame.function, {"__device_stub_"}); }

/// Reading a large library's symbols is slow, so they are left out unless `with_libraries`.
std::vector<Frame> machine_frames_of(const host::Stack& stack, bool with_libraries) {
  std::vector<Frame> frames;
  HostSymbols symbols;
  for (const uint64_t address : stack.calls ? *stack.calls : host::ReturnAddresses()) {
    const std::optional<host::LoadedObject> object = host::object_at(address - 1);
    const Frame bare{.module = object ? object->path : "?", .offset = address - (object ? object->base : 0)};
    if (!object || (!with_libraries && is_library_path(bare.module) && !is_cuda_module(bare.module))) {
      frames.push_back(bare);
    } else {
      std::ranges::copy(symbols.frames_at(address - 1, bare), std::back_inserter(frames));
    }
  }
  if (stack.named && !frames.empty()) frames.pop_back();  // the interpreter's
  return frames;
}

/// nvcc reaches a launch through a stub, and that through a host function with the kernel's own name.
void drop_cudas_frames(std::vector<Frame>& frames, std::string_view kernel) {
  const auto is_cudas = [](const Frame& frame) {
    return is_cuda_module(frame.module) || is_runtime_function(frame.function) || is_launch_stub(frame);
  };
  auto first = std::find_if(frames.rbegin(), frames.rend(), is_cudas).base();
  if (first != frames.end() && !kernel.empty()) {
    const symbols::Name launched = symbols::Name::of_symbol(kernel), caller = symbols::Name::parse(first->function);
    const bool follows_stub = first != frames.begin() && is_launch_stub(first[-1]);
    if (follows_stub ? caller.plain() == launched.plain() : first->function == launched.qualified()) ++first;
  }
  frames.erase(frames.begin(), first);
}

std::vector<Frame> frames_of(const host::Stack& stack, std::string_view kernel, bool with_libraries) {
  std::vector<Frame> frames = machine_frames_of(stack, with_libraries);
  drop_cudas_frames(frames, kernel);
  const auto main = std::ranges::find(frames, "main", &Frame::function);
  if (main != frames.end()) frames.erase(main + 1, frames.end());
  for (const auto& frame : stack.named ? *stack.named : host::Frames()) frames.push_back(*frame);
  return frames;
}

}  // namespace

bool is_library_frame(const Frame& frame) {
  return is_library_path(frame.module) || is_library_path(frame.path) ||
         (!frame.module.empty() && begins_with_any(frame.function, {"cub::", "thrust::", "std::"}));
}

std::vector<Frame> host_frames_of(const host::Stack& stack, std::string_view kernel) {
  return frames_of(stack, kernel, /*with_libraries=*/true);
}

std::optional<Frame> users_frame_of(const host::Stack& stack, std::string_view kernel) {
  const std::vector<Frame> frames = frames_of(stack, kernel, /*with_libraries=*/false);
  const auto rank = [](const Frame& frame) {
    return std::tuple(is_library_frame(frame), is_generated(frame), frame.line == 0);
  };
  const auto best = std::ranges::min_element(frames, {}, rank);
  return best != frames.end() ? std::optional(*best) : std::nullopt;
}

std::string runtime_call_of(const host::Stack& stack) {
  const std::vector<Frame> frames = machine_frames_of(stack, /*with_libraries=*/false);
  const auto call = std::find_if(frames.rbegin(), frames.rend(),
                                 [](const Frame& frame) { return is_runtime_function(frame.function); });
  return call != frames.rend() ? call->function : "";
}

bool is_in_kernel_library(const host::Stack& stack) {
  return stack.calls && std::ranges::any_of(*stack.calls, [](uint64_t address) {
           const std::optional<host::LoadedObject> object = host::object_at(address - 1);
           return object && begins_with_any(base_name_of(object->path), {"libcublas", "libcudnn", "libcufft",
                                                                         "libcusolver", "libcusparse", "libcutensor"});
         });
}

api::Place place_of(const Frame& frame) {
  const std::string address = fmt::format("{}+{:#x}", base_name_of(frame.module), frame.offset);
  api::Place place{frame.module.empty() ? frame.function : address, frame.function.empty() ? address : frame.function};
  if (frame.line == 0) {
    if (!frame.module.empty() && !frame.function.empty()) place.pc = fmt::format("{} ({})", frame.function, address);
    return place;
  }
  return {place.pc, place.function, base_name_of(frame.path), frame.path, frame.line};
}

std::optional<api::Place> users_place_of(const host::Stack& stack, std::string_view kernel) {
  const std::optional<Frame> frame = users_frame_of(stack, kernel);
  return frame ? std::optional(place_of(*frame)) : std::nullopt;
}

std::string host_place_text(const api::Place& place) {
  return printable(place.line ? fmt::format("{} at {}:{}", place.function, place.file.value_or(""), *place.line)
                              : place.pc);
}

}  // namespace warpstop::debugger
