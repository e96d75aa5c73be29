#include "instrumentation/intercept/subscription.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <vector>

#include "support/error.h"
#include "support/text.h"

namespace warpstop::intercept {
namespace {

std::vector<std::filesystem::path> cupti_folders() {
  std::vector<std::filesystem::path> folders{""};  // the loader's own search comes first
  for (const char* toolkit : {static_cast<const char*>(std::getenv("CUDA_HOME")), "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    folders.push_back(std::filesystem::path(toolkit) / "lib64");
    folders.push_back(std::filesystem::path(toolkit) / "extras/CUPTI/lib64");
  }
  // Where the set-up script puts one, as seen from build/lib.
  if (Dl_info self{}; dladdr(reinterpret_cast<void*>(&cupti_folders), &self) != 0) {
    const std::filesystem::path tools = std::filesystem::path(self.dli_fname).parent_path() / "../../.tools";
    folders.push_back(tools / "conda/lib");
    folders.push_back(tools / "wheels/nvidia/cu13/lib");
  }
  return folders;
}

void* open_cupti() {
  constexpr std::array kNames{"libcupti.so.13", "libcupti.so.12"};
  // A process can have only one CUPTI, so the program's own wins.
  for (const char* name : kNames) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) return library;
  }
  for (const char* name : kNames) {
    for (const std::filesystem::path& folder : cupti_folders()) {
      if (void* library = dlopen((folder / name).c_str(), RTLD_NOW)) return library;
    }
  }
  throw Error("CUPTI ({}) was not found. Set CUDA_HOME, or add its folder to LD_LIBRARY_PATH", kNames.front());
}

template <typename Function>
Function* find_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

void check_cupti(void* library, CUptiResult result) {
  const char* text = "unknown error";
  if (result == CUPTI_SUCCESS) return;
  find_in<decltype(cuptiGetResultString)>(library, "cuptiGetResultString")(result, &text);
  throw Error("CUPTI failed: {}", text);
}

CUpti_SubscriberHandle take_slot(void* library, CUpti_CallbackFunc callback) {
  CUpti_SubscriberHandle subscriber = nullptr;
  std::array<char, 256> owner{};
  CUpti_SubscriberParams names{CUpti_SubscriberParams_STRUCT_SIZE, "warpstop", owner.data(), owner.size() - 1};
  // Only CUPTI 13 can tell who has the slot.
  auto* with_names = find_in<decltype(cuptiSubscribe_v2)>(library, "cuptiSubscribe_v2");
  const CUptiResult result = with_names != nullptr ? with_names(&subscriber, callback, nullptr, &names)
                                                   : find_in<decltype(cuptiSubscribe)>(library, "cuptiSubscribe")(
                                                         &subscriber, callback, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    throw Error("CUPTI's one subscriber slot is taken by {}", owner[0] != 0 ? printable(owner.data()) : "another tool");
  }
  check_cupti(library, result);
  return subscriber;
}

}  // namespace

void subscribe(CUpti_CallbackFunc callback, std::span<const CUpti_CallbackId> driver_calls,
               std::span<const CUpti_CallbackId> resource_events) {
  void* library = open_cupti();
  CUpti_SubscriberHandle subscriber = take_slot(library, callback);
  auto* enable = find_in<decltype(cuptiEnableCallback)>(library, "cuptiEnableCallback");
  for (const CUpti_CallbackId id : resource_events)
    check_cupti(library, enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id));
  for (const CUpti_CallbackId id : driver_calls)
    check_cupti(library, enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id));
}

}  // namespace warpstop::intercept
