// Arrays, textures and surfaces.

#include <cstring>

#include "runtime/simulated_cuda/cudart/memory.h"

namespace warpstop::simulated_cuda::cudart {
namespace {

struct ArrayFormat {
  cudaChannelFormatKind kind;
  int bits;
  CUarray_format format;
};

constexpr ArrayFormat kArrayFormats[] = {{cudaChannelFormatKindUnsigned, 8, CU_AD_FORMAT_UNSIGNED_INT8},
                                         {cudaChannelFormatKindUnsigned, 16, CU_AD_FORMAT_UNSIGNED_INT16},
                                         {cudaChannelFormatKindUnsigned, 32, CU_AD_FORMAT_UNSIGNED_INT32},
                                         {cudaChannelFormatKindSigned, 8, CU_AD_FORMAT_SIGNED_INT8},
                                         {cudaChannelFormatKindSigned, 16, CU_AD_FORMAT_SIGNED_INT16},
                                         {cudaChannelFormatKindSigned, 32, CU_AD_FORMAT_SIGNED_INT32},
                                         {cudaChannelFormatKindFloat, 16, CU_AD_FORMAT_HALF},
                                         {cudaChannelFormatKindFloat, 32, CU_AD_FORMAT_FLOAT}};

CUarray_format format_of(const cudaChannelFormatDesc& given) {
  const auto* found =
      std::ranges::find_if(kArrayFormats, [&](auto each) { return each.kind == given.f && each.bits == given.x; });
  require_that(found != std::end(kArrayFormats), cudaErrorInvalidChannelDescriptor);
  return found->format;
}

unsigned channels_of(const cudaChannelFormatDesc& given) {
  return 1 + (given.y != 0) + (given.z != 0) + (given.w != 0);
}

CUDA_RESOURCE_DESC resource_of(const cudaResourceDesc& given) {
  CUDA_RESOURCE_DESC resource{static_cast<CUresourcetype>(given.resType)};
  if (given.resType == cudaResourceTypeLinear) {
    const auto& linear = given.res.linear;
    resource.res.linear = {device_address(linear.devPtr), format_of(linear.desc), channels_of(linear.desc),
                           linear.sizeInBytes};
  } else if (given.resType == cudaResourceTypePitch2D) {
    const auto& rows = given.res.pitch2D;
    resource.res.pitch2D = {device_address(rows.devPtr),
                            format_of(rows.desc),
                            channels_of(rows.desc),
                            rows.width,
                            rows.height,
                            rows.pitchInBytes};
  } else {
    resource.res.array.hArray = reinterpret_cast<CUarray>(given.res.array.array);
  }
  return resource;
}

cudaChannelFormatDesc channel_description(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

}  // namespace

size_t element_size(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR description{};
  check(cuArray3DGetDescriptor(&description, array));
  return std::ranges::find(kArrayFormats, description.Format, &ArrayFormat::format)->bits / 8 * description.NumChannels;
}

WARPSTOP_EXPORT("cudaCreateChannelDesc", channel_description, channel_description)

RUNTIME_CALL(cudaMalloc3DArray, kContext, CUarray* array, const cudaChannelFormatDesc* format, cudaExtent size,
             unsigned flags) {
  const CUDA_ARRAY3D_DESCRIPTOR description{size.width,           size.height, size.depth, format_of(at(format)),
                                            channels_of(*format), flags};
  DRIVER(cuArray3DCreate, array, &description);
}

RUNTIME_CALL(cudaMallocArray, kContext, CUarray* array, const cudaChannelFormatDesc* format, size_t width,
             size_t height, unsigned flags) {
  do_cudaMalloc3DArray(array, format, {width, height, 0}, flags);
}

RUNTIME_CALL(cudaFreeArray, kContext, CUarray array) {
  if (array != nullptr) DRIVER(cuArrayDestroy, array);
}

RUNTIME_CALL(cudaCreateTextureObject, kContext, CUtexObject* texture, const cudaResourceDesc* over,
             const cudaTextureDesc* given, const CUDA_RESOURCE_VIEW_DESC* view) {
  const CUDA_RESOURCE_DESC resource = resource_of(at(over));
  CUDA_TEXTURE_DESC options{.filterMode = static_cast<CUfilter_mode>(at(given).filterMode)};
  std::memcpy(options.addressMode, given->addressMode, sizeof options.addressMode);
  std::memcpy(options.borderColor, given->borderColor, sizeof options.borderColor);
  options.flags = (given->readMode == cudaReadModeElementType ? CU_TRSF_READ_AS_INTEGER : 0) |
                  (given->normalizedCoords != 0 ? CU_TRSF_NORMALIZED_COORDINATES : 0) |
                  (given->sRGB != 0 ? CU_TRSF_SRGB : 0);
  DRIVER(cuTexObjectCreate, texture, &resource, &options, view);
}

RUNTIME_CALL(cudaCreateSurfaceObject, kContext, CUsurfObject* surface, const cudaResourceDesc* over) {
  const CUDA_RESOURCE_DESC resource = resource_of(at(over));
  DRIVER(cuSurfObjectCreate, surface, &resource);
}

}  // namespace warpstop::simulated_cuda::cudart
