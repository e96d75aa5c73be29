// Stream-ordered allocation. A pool keeps nothing: memory goes as soon as its free has had its turn.

#include "runtime/simulated_cuda/driver/entry.h"
#include "runtime/simulated_cuda/driver/memory.h"
#include "runtime/simulated_cuda/driver/stream.h"

namespace warpstop::simulated_cuda {
namespace {

struct Pool : Object<Pool, CUmemoryPool, CUDA_ERROR_INVALID_VALUE> {
  std::map<CUmemPool_attribute, uint64_t> settings;
};

struct DevicePools {
  std::shared_ptr<Pool> standard = std::make_shared<Pool>(), current = standard;

  static DevicePools& of(CUdevice device) {
    static auto& all = *new std::map<CUdevice, DevicePools>;
    return all[system().checked_device(device)];
  }
};

size_t setting_size(CUmemPool_attribute attribute) {
  if (attribute > CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) refuse("a memory pool's statistics are not simulated.");
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(uint64_t) : sizeof(int);
}

}  // namespace

STREAM_CALL(cuMemAllocAsync, CUdeviceptr* start, size_t size, CUstream handle) {
  const std::shared_ptr<Stream> stream = Stream::named(handle);
  at(start) = 0;
  if (size == 0) return;
  if (stream->capture) {
    const AllocateWork work = AllocateWork::reserve(size, stream->context->device);
    stream->submit(work);
    *start = work.parameters.dptr;
  } else {
    *start = Allocations::get().allocate(Allocation::Kind::kStreamOrdered, size, *stream->context);
  }
}

STREAM_CALL(cuMemAllocFromPoolAsync, CUdeviceptr* start, size_t size, CUmemoryPool pool, CUstream stream) {
  Pool::of(pool);
  do_cuMemAllocAsync(start, size, stream);
}

STREAM_CALL(cuMemFreeAsync, CUdeviceptr start, CUstream handle) {
  using enum Allocation::Kind;
  const std::shared_ptr<Stream> stream = Stream::named(handle);
  if (start == 0) return;
  if (!AllocateWork::was_reserved(start)) {
    require(!stream->capture);
    Allocations::get().starting_at(start, {kStreamOrdered, kDevice});
  }
  stream->submit(FreeWork{start});
}

DRIVER_CALL(cuMemPoolCreate, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (at(properties).location.type != CU_MEM_LOCATION_TYPE_DEVICE) refuse("pools of host memory are not simulated.");
  at(pool) = std::make_shared<Pool>()->hand_over();
}

DRIVER_CALL(cuMemPoolDestroy, CUmemoryPool pool) { Pool::of(pool)->destroy(); }
DRIVER_CALL(cuMemPoolTrimTo, CUmemoryPool pool, size_t /*kept*/) { Pool::of(pool); }
DRIVER_CALL(cuMemPoolSetAccess, CUmemoryPool pool, const CUmemAccessDesc* /*all*/, size_t /*count*/) { Pool::of(pool); }
DRIVER_CALL(cuDeviceGraphMemTrim, CUdevice device) { system().checked_device(device); }

DRIVER_CALL(cuMemPoolSetAttribute, CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  require(value != nullptr);
  std::memcpy(&Pool::of(pool)->settings[attribute], value, setting_size(attribute));
}

DRIVER_CALL(cuMemPoolGetAttribute, CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  require(value != nullptr);
  const uint64_t at_first = attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
  std::memcpy(value, &Pool::of(pool)->settings.try_emplace(attribute, at_first).first->second, setting_size(attribute));
}

DRIVER_CALL(cuDeviceGetDefaultMemPool, CUmemoryPool* pool, CUdevice device) {
  at(pool) = DevicePools::of(device).standard->handle();
}

DRIVER_CALL(cuDeviceGetMemPool, CUmemoryPool* pool, CUdevice device) {
  at(pool) = DevicePools::of(device).current->handle();
}

DRIVER_CALL(cuDeviceSetMemPool, CUdevice device, CUmemoryPool pool) {
  DevicePools::of(device).current = Pool::of(pool);
}

}  // namespace warpstop::simulated_cuda
