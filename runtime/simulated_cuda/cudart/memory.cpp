// Allocations, copies and fills, where they are more than the driver's under another name.

#include "runtime/simulated_cuda/cudart/memory.h"

#include <array>

#include "runtime/simulated_cuda/cudart/devices.h"
#include "runtime/simulated_cuda/cudart/registry.h"

namespace warpstop::simulated_cuda::cudart {
namespace {

/// The types of a copy's destination and source.
std::pair<CUmemorytype, CUmemorytype> types_of(cudaMemcpyKind kind) {
  switch (kind) {
    case cudaMemcpyHostToHost: return {CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_HOST};
    case cudaMemcpyHostToDevice: return {CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
    case cudaMemcpyDeviceToHost: return {CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_DEVICE};
    case cudaMemcpyDeviceToDevice: return {CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_DEVICE};
    case cudaMemcpyDefault: return {CU_MEMORYTYPE_UNIFIED, CU_MEMORYTYPE_UNIFIED};
  }
  throw Failure{static_cast<CUresult>(cudaErrorInvalidMemcpyDirection)};
}

cudaMemcpy3DParms rows_of(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                          cudaMemcpyKind kind) {
  return {.srcPtr = {const_cast<void*>(from), from_pitch, width, height},
          .dstPtr = {to, to_pitch, width, height},
          .extent = {width, height, 1},
          .kind = kind};
}

CUDA_MEMCPY3D pitched_copy(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                           cudaMemcpyKind kind) {
  require_that(height <= 1 || width <= std::min(to_pitch, from_pitch), cudaErrorInvalidPitchValue);
  const cudaMemcpy3DParms rows = rows_of(to, to_pitch, from, from_pitch, width, height, kind);
  return volume_copy(&rows);
}

CUDA_MEMCPY3D copy_to_array(CUarray to, size_t x, size_t y, const void* from, size_t pitch, size_t width, size_t height,
                            cudaMemcpyKind kind) {
  CUDA_MEMCPY3D copy = pitched_copy(nullptr, pitch, from, pitch, width, height, kind);
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.dstArray = to;
  copy.dstXInBytes = x;
  copy.dstY = y;
  return copy;
}

CUDA_MEMCPY3D copy_from_array(void* to, size_t pitch, CUarray from, size_t x, size_t y, size_t width, size_t height,
                              cudaMemcpyKind kind) {
  CUDA_MEMCPY3D copy = pitched_copy(to, pitch, nullptr, pitch, width, height, kind);
  copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.srcArray = from;
  copy.srcXInBytes = x;
  copy.srcY = y;
  return copy;
}

/// The two calls that make a copy which `kDescribe` describes.
template <auto kDescribe>
struct Copying;

template <typename... Arguments, CUDA_MEMCPY3D (*kDescribe)(Arguments...)>
struct Copying<kDescribe> {
  static void now(Arguments... given) {
    const CUDA_MEMCPY3D copy = kDescribe(given...);
    DRIVER(cuMemcpy3D, &copy);
  }
  static void in_stream(Arguments... given, cudaStream_t stream) {
    const CUDA_MEMCPY3D copy = kDescribe(given...);
    DRIVER(cuMemcpy3DAsync, &copy, stream);
  }
};

}  // namespace

CUDA_MEMCPY3D linear_copy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return pitched_copy(to, size, from, size, size, 1, kind);
}

/// Where an array takes part, the runtime counts its elements, and the driver bytes.
CUDA_MEMCPY3D volume_copy(const cudaMemcpy3DParms* given) {
  const auto [to_type, from_type] = types_of(at(given).kind);
  const auto to_array = reinterpret_cast<CUarray>(given->dstArray),
             from_array = reinterpret_cast<CUarray>(given->srcArray);
  const size_t to_unit = to_array != nullptr ? element_size(to_array) : 1;
  const size_t from_unit = from_array != nullptr ? element_size(from_array) : 1;
  const cudaPitchedPtr to = given->dstPtr, from = given->srcPtr;
  return {.srcXInBytes = given->srcPos.x * from_unit,
          .srcY = given->srcPos.y,
          .srcZ = given->srcPos.z,
          .srcMemoryType = from_array != nullptr ? CU_MEMORYTYPE_ARRAY : from_type,
          .srcHost = from.ptr,
          .srcDevice = device_address(from.ptr),
          .srcArray = from_array,
          .srcPitch = from.pitch,
          .srcHeight = from.ysize,
          .dstXInBytes = given->dstPos.x * to_unit,
          .dstY = given->dstPos.y,
          .dstZ = given->dstPos.z,
          .dstMemoryType = to_array != nullptr ? CU_MEMORYTYPE_ARRAY : to_type,
          .dstHost = to.ptr,
          .dstDevice = device_address(to.ptr),
          .dstArray = to_array,
          .dstPitch = to.pitch,
          .dstHeight = to.ysize,
          .WidthInBytes = given->extent.width * std::max(to_unit, from_unit),
          .Height = given->extent.height,
          .Depth = given->extent.depth};
}

void* inside_symbol(const void* symbol, size_t offset, size_t size) {
  const Variable variable = variable_of(symbol);
  require(offset <= variable.size && size <= variable.size - offset);
  return reinterpret_cast<void*>(variable.start + offset);
}

RUNTIME_CALL(cudaMalloc, kContext, CUdeviceptr* start, size_t size) {
  at(start) = 0;
  if (size > 0) DRIVER(cuMemAlloc, start, size);
}

RUNTIME_CALL(cudaMallocManaged, kContext, CUdeviceptr* start, size_t size, unsigned flags) {
  at(start) = 0;
  if (size > 0) DRIVER(cuMemAllocManaged, start, size, flags);
}

RUNTIME_CALL(cudaMallocPitch, kContext, CUdeviceptr* start, size_t* pitch, size_t width, size_t height) {
  at(start) = at(pitch) = 0;
  if (width > 0 && height > 0) DRIVER(cuMemAllocPitch, start, pitch, width, height, 4);
}

RUNTIME_CALL(cudaMalloc3D, kContext, cudaPitchedPtr* made, cudaExtent size) {
  at(made) = {nullptr, 0, size.width, size.height};
  do_cudaMallocPitch(reinterpret_cast<CUdeviceptr*>(&made->ptr), &made->pitch, size.width, size.height * size.depth);
}

RUNTIME_CALL(cudaPointerGetAttributes, kContext, cudaPointerAttributes* to, CUdeviceptr pointer) {
  unsigned type = 0, managed = 0;
  std::array which{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                   CU_POINTER_ATTRIBUTE_HOST_POINTER};
  std::array<void*, 5> values{&type, &managed, &at(to).device, &to->devicePointer, &to->hostPointer};
  DRIVER(cuPointerGetAttributes, which.size(), which.data(), values.data(), pointer);
  to->type = managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  if (to->type != cudaMemoryTypeUnregistered) return;
  to->device = cudaInvalidDeviceId;
  to->hostPointer = reinterpret_cast<void*>(pointer);
}

RUNTIME_CALL(cudaGetSymbolAddress, kContext, CUdeviceptr* start, const void* symbol) {
  at(start) = variable_of(symbol).start;
}
RUNTIME_CALL(cudaGetSymbolSize, kContext, size_t* size, const void* symbol) { at(size) = variable_of(symbol).size; }

RUNTIME_STREAM_CALL(cudaMemcpy, _ptds, void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  types_of(kind);
  if (kind == cudaMemcpyHostToDevice) return DRIVER(cuMemcpyHtoD, device_address(to), from, size);
  if (kind == cudaMemcpyDeviceToHost) return DRIVER(cuMemcpyDtoH, to, device_address(from), size);
  if (kind == cudaMemcpyDeviceToDevice) return DRIVER(cuMemcpyDtoD, device_address(to), device_address(from), size);
  DRIVER(cuMemcpy, device_address(to), device_address(from), size);
}

RUNTIME_STREAM_CALL(cudaMemcpyAsync, _ptsz, void* to, const void* from, size_t size, cudaMemcpyKind kind,
                    CUstream stream) {
  types_of(kind);
  const CUdeviceptr to_address = device_address(to), from_address = device_address(from);
  if (kind == cudaMemcpyHostToDevice) return DRIVER(cuMemcpyHtoDAsync, to_address, from, size, stream);
  if (kind == cudaMemcpyDeviceToHost) return DRIVER(cuMemcpyDtoHAsync, to, from_address, size, stream);
  if (kind == cudaMemcpyDeviceToDevice) return DRIVER(cuMemcpyDtoDAsync, to_address, from_address, size, stream);
  DRIVER(cuMemcpyAsync, to_address, from_address, size, stream);
}

RUNTIME_STREAM_CALL(cudaMemcpyToSymbol, _ptds, const void* symbol, const void* from, size_t size, size_t offset,
                    cudaMemcpyKind kind) {
  do_cudaMemcpy(inside_symbol(symbol, offset, size), from, size, kind);
}

RUNTIME_STREAM_CALL(cudaMemcpyFromSymbol, _ptds, void* to, const void* symbol, size_t size, size_t offset,
                    cudaMemcpyKind kind) {
  do_cudaMemcpy(to, inside_symbol(symbol, offset, size), size, kind);
}

RUNTIME_STREAM_CALL(cudaMemcpyToSymbolAsync, _ptsz, const void* symbol, const void* from, size_t size, size_t offset,
                    cudaMemcpyKind kind, CUstream stream) {
  do_cudaMemcpyAsync(inside_symbol(symbol, offset, size), from, size, kind, stream);
}

RUNTIME_STREAM_CALL(cudaMemcpyFromSymbolAsync, _ptsz, void* to, const void* symbol, size_t size, size_t offset,
                    cudaMemcpyKind kind, CUstream stream) {
  do_cudaMemcpyAsync(to, inside_symbol(symbol, offset, size), size, kind, stream);
}

RUNTIME_CALL(cudaMemcpyPeer, kContext, CUdeviceptr to, int to_device, CUdeviceptr from, int from_device, size_t size) {
  DRIVER(cuMemcpyPeer, to, primary_context(to_device), from, primary_context(from_device), size);
}

RUNTIME_CALL(cudaMemcpyPeerAsync, kContext, CUdeviceptr to, int to_device, CUdeviceptr from, int from_device,
             size_t size, CUstream stream) {
  DRIVER(cuMemcpyPeerAsync, to, primary_context(to_device), from, primary_context(from_device), size, stream);
}

STREAM_FUNCTION(cudaMemcpy2D, _ptds, Copying<pitched_copy>::now)
STREAM_FUNCTION(cudaMemcpy2DAsync, _ptsz, Copying<pitched_copy>::in_stream)
STREAM_FUNCTION(cudaMemcpy2DToArray, _ptds, Copying<copy_to_array>::now)
STREAM_FUNCTION(cudaMemcpy2DToArrayAsync, _ptsz, Copying<copy_to_array>::in_stream)
STREAM_FUNCTION(cudaMemcpy2DFromArray, _ptds, Copying<copy_from_array>::now)
STREAM_FUNCTION(cudaMemcpy2DFromArrayAsync, _ptsz, Copying<copy_from_array>::in_stream)
STREAM_FUNCTION(cudaMemcpy3D, _ptds, Copying<volume_copy>::now)
STREAM_FUNCTION(cudaMemcpy3DAsync, _ptsz, Copying<volume_copy>::in_stream)

RUNTIME_STREAM_CALL(cudaMemset, _ptds, CUdeviceptr to, int value, size_t size) { DRIVER(cuMemsetD8, to, value, size); }

RUNTIME_STREAM_CALL(cudaMemsetAsync, _ptsz, CUdeviceptr to, int value, size_t size, CUstream stream) {
  DRIVER(cuMemsetD8Async, to, value, size, stream);
}

RUNTIME_STREAM_CALL(cudaMemset2D, _ptds, CUdeviceptr to, size_t pitch, int value, size_t width, size_t height) {
  DRIVER(cuMemsetD2D8, to, pitch, value, width, height);
}

RUNTIME_STREAM_CALL(cudaMemset2DAsync, _ptsz, CUdeviceptr to, size_t pitch, int value, size_t width, size_t height,
                    CUstream stream) {
  DRIVER(cuMemsetD2D8Async, to, pitch, value, width, height, stream);
}

RUNTIME_STREAM_CALL(cudaMemset3D, _ptds, cudaPitchedPtr to, int value, cudaExtent size) {
  for (size_t z = 0; z < size.depth; ++z) {
    do_cudaMemset2D(device_address(to.ptr) + z * to.ysize * to.pitch, to.pitch, value, size.width, size.height);
  }
}

RUNTIME_STREAM_CALL(cudaMemset3DAsync, _ptsz, cudaPitchedPtr to, int value, cudaExtent size, CUstream stream) {
  for (size_t z = 0; z < size.depth; ++z) {
    do_cudaMemset2DAsync(device_address(to.ptr) + z * to.ysize * to.pitch, to.pitch, value, size.width, size.height,
                         stream);
  }
}

}  // namespace warpstop::simulated_cuda::cudart
