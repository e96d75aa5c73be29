#include "instrumentation/intercept/subscription.h"

#include <dlfcn.h>

#include <array>
#include <bitset>

#include "instrumentation/driver/driver.h"
#include "instrumentation/intercept/cupti_library.h"
#include "support/error.h"
#include "support/text.h"

namespace warpstop::intercept {
namespace {

struct Subscription {
  CUpti_SubscriberHandle subscriber = nullptr;
  decltype(&cuptiEnableCallback) enable = nullptr;
  decltype(&cuptiEnableDomain) enable_domain = nullptr;
  std::bitset<CUPTI_DRIVER_TRACE_CBID_SIZE> wanted;
};
Subscription subscription;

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
  int cuda_version = 0;
  CU(cuDriverGetVersion, &cuda_version);  // which needs no cuInit
  void* library = open_cupti(cuda_version);
  CUpti_SubscriberHandle subscriber = take_slot(library, callback);
  auto* enable = find_in<decltype(cuptiEnableCallback)>(library, "cuptiEnableCallback");
  for (const CUpti_CallbackId id : resource_events)
    check_cupti(library, enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id));
  for (const CUpti_CallbackId id : driver_calls)
    check_cupti(library, enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id));
  subscription = {subscriber, enable, find_in<decltype(cuptiEnableDomain)>(library, "cuptiEnableDomain")};
  for (const CUpti_CallbackId id : driver_calls) subscription.wanted.set(id);
}

void watch_every_call(bool every) {
  if (every) subscription.enable_domain(1, subscription.subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
  // One by one, so that there is no moment in which a wanted call is missed.
  for (CUpti_CallbackId id = 1; !every && id < subscription.wanted.size(); ++id) {
    if (!subscription.wanted[id]) subscription.enable(0, subscription.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

}  // namespace warpstop::intercept
