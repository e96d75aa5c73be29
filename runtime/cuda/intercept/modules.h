#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "instrumentation/cubin/cubin.h"
#include "runtime/cuda/driver/driver.h"
#include "runtime/cuda/intercept/kept_image.h"
#include "support/grid.h"

namespace warpstop::intercept {

/// A module as the driver loaded it for one context. Its image is parsed only when somebody asks.
class LoadedModule {
 public:
  LoadedModule(uint32_t serial, CUcontext owner, uint32_t cupti_number, ByteView image)
      : id(serial), context(owner), number(cupti_number), image_(std::make_shared<KeptImage>(image)) {}

  const uint32_t id;  ///< unique in the process
  CUctx_st* const context;
  const uint32_t number;  ///< CUPTI's, which is unique only in its context

  /// Always the same object. Throws an Error if the image is malformed.
  std::shared_ptr<const cubin::Cubin> cubin();
  /// A quick test, without parsing: false means that it has no such symbol.
  bool may_define(std::string_view symbol);

 private:
  std::mutex mutex_;
  std::shared_ptr<const KeptImage> image_;
  std::shared_ptr<const cubin::Cubin> cubin_;
};

/// What a launch's handle stands for.
struct Function {
  CUfunction handle = nullptr;
  CUmodule module = nullptr;
  std::string name;
  std::shared_ptr<LoadedModule> image;  ///< null if it cannot be told which image the module came from

  /// The kernel in its image, which is parsed once. Throws Refusal if the image is not known.
  const cubin::Kernel& code() const;
  /// How many of its blocks fit on the GPU. Asking the driver takes longer than a launch, so an answer is kept.
  uint32_t resident_blocks(const LaunchShape& shape) const;

  mutable std::mutex mutex;  ///< for the rest
  mutable std::optional<cubin::Kernel> parsed;
  /// By the sizes of the block, its dynamic shared memory and the cluster.
  mutable std::map<std::tuple<uint64_t, uint32_t, uint64_t>, uint32_t> residence;
};

/// Matches the driver's handles with the images that CUPTI reports, which come with no handle.
///
/// As a rule, an image is tied to the module that the driver call which loaded it returns. One that was loaded as a
/// side effect of some other call is recognised by its kernels.
class Modules {
 public:
  std::shared_ptr<LoadedModule> add(CUcontext context, uint32_t number, ByteView image);
  /// Forgets one module of a context, or all. Returns the ids of those that were known.
  std::vector<uint32_t> remove(CUcontext context, std::optional<uint32_t> number);

  /// These surround a driver call that may load a module, on the thread that makes it.
  static void begin_loading();
  static bool has_loaded();
  void end_loading(CUmodule module);

  /// Takes a CUfunction or a CUkernel, and forces it to be loaded in a context that is not green. Throws an Error for a
  /// bad handle.
  std::shared_ptr<const Function> identify(CUcontext context, CUfunction handle);

 private:
  std::shared_ptr<LoadedModule> image_of(CUcontext context, CUmodule module, std::string_view kernel);

  std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<LoadedModule>> images_;
  uint32_t last_id_ = 0;
  std::map<uint32_t, CUmodule> ties_;
  std::map<std::pair<CUcontext, CUfunction>, std::shared_ptr<const Function>> functions_;
};

}  // namespace warpstop::intercept
