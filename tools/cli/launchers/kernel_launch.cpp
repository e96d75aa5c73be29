#include <algorithm>

#include "runtime/compare/buffers.h"
#include "runtime/cuda/device/cuda_device.h"
#include "runtime/preempt/self_test.h"
#include "runtime/simulator/simulator.h"
#include "runtime/symbols/names.h"
#include "support/exceptions.h"
#include "support/files.h"
#include "support/text.h"
#include "support/words.h"
#include "tools/cli/launchers/kernel_argument.h"
#include "tools/cli/launchers/launch_source.h"

namespace warpstop::cli {
namespace {

/// What a file is if it is a known kind other than a cubin, and the next step; else empty.
std::string other_kind(const std::filesystem::path& path, std::string_view contents) {
  constexpr std::string_view kElfMagic = "\177ELF", kFatbinMagic = "\x50\xed\x55\xba", kSnapshotMagic = "WARPSNAP";
  const auto holds = [&](std::string_view text) { return contents.find(text) != std::string_view::npos; };
  if (contents.starts_with(kElfMagic)) return "";
  if (contents.empty()) return "empty";
  if (contents.starts_with(kSnapshotMagic)) return fmt::format("a snapshot. Use `warpstop open {}`", path.string());
  if (contents.starts_with(kFatbinMagic)) {
    return fmt::format("a fat binary. Extract its cubins with `cuobjdump -xelf all {}`", path.string());
  }
  if (holds("\n.target ") && holds(".version ")) {
    return fmt::format("PTX. Assemble it with `nvcc -cubin -arch=sm_90 {}`, or for your own GPU", path.string());
  }
  if (path.extension() == ".cu" || holds("__global__")) {
    return fmt::format("CUDA source. Compile it with `nvcc -cubin -G -arch=sm_90 {}`, or for your own GPU",
                       path.string());
  }
  return "";
}

/// Throws an Error that names the file. For another kind of CUDA file it says which that is, and what to do with it.
std::shared_ptr<const cubin::Cubin> read_cubin_file(const std::filesystem::path& path) {
  if (std::error_code ignored; is_character_file(path, ignored)) {
    throw Error("{} is not a cubin: it is a device", path.string());
  }
  Bytes image = read_file(path);
  const std::string kind = other_kind(path, {reinterpret_cast<const char*>(image.data()), image.size()});
  if (!kind.empty()) throw Error("{} is not a cubin: it is {}", path.string(), kind);
  try {
    return cubin::Cubin::parse(std::move(image));
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

std::string list_of_kernels(const std::vector<const cubin::Symbol*>& kernels) {
  constexpr size_t kMostListed = 20;
  std::string list;
  for (const cubin::Symbol* kernel : std::span(kernels).first(std::min(kernels.size(), kMostListed))) {
    list += "\n  " + printable(demangle(kernel->name));
  }
  return kernels.size() > kMostListed ? fmt::format("{}\n  and {} more", list, kernels.size() - kMostListed) : list;
}

std::string_view kernel_symbol_named(const cubin::Cubin& cubin, const KernelOptions& options) {
  const std::vector<const cubin::Symbol*> kernels = cubin.kernel_symbols();
  std::vector<const cubin::Symbol*> matches;
  std::vector<std::string> names;
  for (const cubin::Symbol* kernel : kernels) {
    if (kernel->name == options.name) return kernel->name;
    if (symbols::names_symbol(options.name, kernel->name)) matches.push_back(kernel);
    names.push_back(printable(symbols::FunctionName::of(kernel->name).plain()));
  }
  if (matches.size() == 1) return matches[0]->name;
  if (!matches.empty()) throw Error("\"{}\" could be any of:{}", options.name, list_of_kernels(matches));
  if (kernels.empty()) throw Error("{} holds no kernel", options.cubin.string());
  throw Error("{} has no kernel \"{}\".{} It has:{}", options.cubin.string(), options.name,
              did_you_mean(near_names(options.name, names)), list_of_kernels(kernels));
}

KernelArgument argument_for(const cubin::Parameter& parameter, const symbols::Type& type, const std::string& text,
                            size_t index) {
  try {
    KernelArgument argument = parse_kernel_argument(text, index, type);
    const size_t size = argument.is_buffer ? sizeof(device::Address) : argument.bytes.size();
    if (size != parameter.size) {
      throw Error("parameter {} has {} bytes, and this {} has {}", index, parameter.size,
                  argument.is_buffer ? "pointer" : "value", size);
    }
    return argument;
  } catch (const std::exception& error) {
    throw Error("--arg {}: {}", text, message_of(error));
  }
}

std::vector<symbols::TypeRef> declared_types(const std::shared_ptr<const cubin::Cubin>& cubin,
                                             const cubin::Kernel& kernel) {
  try {
    return compare::parameter_types(kernel, symbols::Symbols(cubin));
  } catch (const Error&) {  // damaged debug information must not keep the kernel from running
    return {kernel.parameters.size(), symbols::opaque_type("", 0)};
  }
}

/// A kernel may fix the size of its clusters.
void settle_cluster(const cubin::Kernel& kernel, LaunchShape& shape) {
  if (const auto* fixed = cubin::find_attribute(kernel.attributes, cubin::AttributeId::kBlocksPerCluster)) {
    const Dim3 size{fixed->word(0), fixed->word(1), fixed->word(2)};
    if (size.volume() == 0 || (shape.explicit_cluster && shape.cluster != size)) {
      throw Error("the kernel was built for --cluster {},{},{}", size.x, size.y, size.z);
    }
    shape.cluster = size;
    shape.explicit_cluster = true;
  }
  for (const auto axis : {&Dim3::x, &Dim3::y, &Dim3::z}) {
    if (shape.grid.*axis % shape.cluster.*axis != 0) throw Error("--grid must be a whole number of clusters");
  }
}

class KernelLaunch final : public LaunchSource {
 public:
  KernelLaunch(const KernelOptions& options, const DeviceChoice& choice);

  const std::shared_ptr<const cubin::Cubin>& cubin() const override { return cubin_; }
  const std::string& explanation() const override { return explanation_; }
  const device::Launch& fresh() override;
  void dump() const override;

 private:
  void read_inputs();
  void choose_device();
  void prepare();

  KernelOptions options_;
  DeviceChoice choice_;
  std::string explanation_;
  std::shared_ptr<const cubin::Cubin> cubin_;
  cubin::Kernel kernel_;
  std::vector<KernelArgument> arguments_;

  device::Launch launch_;
  std::map<size_t, device::Buffer> buffers_;  ///< by parameter
  bool used_ = false;
};

KernelLaunch::KernelLaunch(const KernelOptions& options, const DeviceChoice& choice)
    : options_(options), choice_(choice) {
  try {
    read_inputs();
    settle_cluster(kernel_, options_.shape);
    if (!options_.dump.empty()) std::filesystem::create_directories(options_.dump);
  } catch (const std::filesystem::filesystem_error& error) {
    throw UsageError("cannot make the --dump folder {}: {}", options_.dump.string(), error.code().message());
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
  if (choice_.kind == DeviceChoice::Kind::kAuto) choose_device();
  prepare();
}

void KernelLaunch::read_inputs() {
  cubin_ = read_cubin_file(options_.cubin);
  kernel_ = cubin_->kernel(kernel_symbol_named(*cubin_, options_));
  if (options_.arguments.size() != kernel_.parameters.size()) {
    throw Error("{} needs one --arg for each parameter: {}, not {}", printable(demangle(kernel_.name)),
                kernel_.parameters.size(), options_.arguments.size());
  }
  const std::vector<symbols::TypeRef> types = declared_types(cubin_, kernel_);
  for (size_t index = 0; index < kernel_.parameters.size(); ++index) {
    arguments_.push_back(argument_for(kernel_.parameters[index], *types[index], options_.arguments[index], index));
  }
}

void KernelLaunch::choose_device() {
  std::string reason = fmt::format("no GPU here runs sm_{} code", cubin_->sm());
  try {
    for (const device::Device::Description& gpu : device::list_gpus()) {
      if (!gpu.ordinal || !preempt::card_runs(gpu.sm, cubin_->sm())) continue;
      choice_.kind = DeviceChoice::Kind::kGpu;
      choice_.ordinal = *gpu.ordinal;
      explanation_ = fmt::format("Using GPU {}: {} (sm_{}).", *gpu.ordinal, gpu.name, gpu.sm);
      return;
    }
  } catch (const Error& error) {
    reason = error.what();
  }
  choice_.kind = DeviceChoice::Kind::kSimulator;
  explanation_ = fmt::format("Using the simulator: {}", reason);
}

void KernelLaunch::prepare() {
  // The device is opened anew each time, because a fault or a kill may have left the last one unusable.
  buffers_.clear();
  launch_.module.reset();
  launch_ = {.kernel = std::string(kernel_.name), .shape = options_.shape, .parameters = Bytes(kernel_.parameter_size)};
  launch_.device = choice_.kind == DeviceChoice::Kind::kGpu
                       ? device::open_gpu(choice_.ordinal)
                       : simulator::open({.seed = choice_.seed, .strict = choice_.strict, .sm = cubin_->sm()});
  launch_.module = launch_.device->load(cubin_);
  if (launch_.module->resident_blocks(launch_.kernel, launch_.shape) == 0) {
    throw UsageError("{} cannot be launched with {} threads a block and {} bytes of dynamic shared memory",
                     printable(demangle(kernel_.name)), launch_.shape.threads_per_block(),
                     launch_.shape.dynamic_shared);
  }
  for (size_t index = 0; index < arguments_.size(); ++index) {
    ByteView value = arguments_[index].bytes;
    device::Address address = 0;
    if (arguments_[index].is_buffer) {
      address = buffers_.try_emplace(index, launch_.device, value.size()).first->second.start();
      launch_.device->write(address, value);
      value = bytes_of(address);
    }
    const uint64_t offset = kernel_.parameters[index].offset;
    if (offset + value.size() > launch_.parameters.size()) throw Error("parameter {} lies outside its bank", index);
    std::copy(value.begin(), value.end(), launch_.parameters.data() + offset);
  }
}

const device::Launch& KernelLaunch::fresh() {
  if (std::exchange(used_, true)) prepare();
  return launch_;
}

void KernelLaunch::dump() const {
  if (options_.dump.empty()) return;
  for (const auto& [index, buffer] : buffers_) {
    Bytes contents(buffer.range().size);
    launch_.device->read(buffer.start(), contents);
    write_file(options_.dump / fmt::format("arg{}.bin", index), contents);
  }
}

}  // namespace

std::unique_ptr<LaunchSource> open_cubin(const Options& options) {
  return std::make_unique<KernelLaunch>(options.kernel, options.device);
}

}  // namespace warpstop::cli
