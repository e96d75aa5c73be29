"""Usage: arrays.py CASE. CuPy with its memory pool on."""

import gc
import sys
import threading

import cupy

COPY = cupy.RawKernel(
    'extern "C" __global__ void copy(const float* from, float* to) { to[threadIdx.x] = from[threadIdx.x]; }',
    "copy",
    options=("-lineinfo",),
)


def first_array():
    """Allocating it is what starts CUDA."""
    short = cupy.arange(100, dtype=cupy.float32)  # @short
    COPY((1,), (101,), (short, cupy.empty(101, cupy.float32)))  # @overrun
    cupy.cuda.runtime.deviceSynchronize()


def in_a_thread():
    cupy.ones(4096)  # the pool cuts the thread's arrays from this
    worker = threading.Thread(target=first_array)
    worker.start()
    worker.join()


def freed():
    gone, out = cupy.ones(32, cupy.float32), cupy.empty(32, cupy.float32)  # @gone
    address = gone.data.ptr
    del gone  # @free
    COPY((1,), (32,), (cupy.uint64(address), out))  # @stale
    cupy.cuda.runtime.deviceSynchronize()


def never_written():
    cupy.ones(100, cupy.float32)
    reused = cupy.empty(100, cupy.float32)  # @reused
    print((reused * 2).get())  # @doubled


class Counter(cupy.cuda.MemoryHook):
    name = "Counter"
    count = 0

    def malloc_postprocess(self, **_):
        self.count += 1


def work():
    random = cupy.random.default_rng(0)
    for size in (1000, 37, 4099, 5):
        x = random.random((size, 3), cupy.float32)
        print("result", float(cupy.sort(x.sum(1))[::-1].cumsum()[-1]), float((x.T @ x).trace()), int((x > 0.5).sum()))


def healthy():
    with Counter() as counter:
        work()
    print("result", counter.count)
    worker = threading.Thread(target=work)
    worker.start()
    worker.join()
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    for allocator in (None, cupy.cuda.MemoryPool().malloc):
        cupy.cuda.set_allocator(allocator)
        work()


globals()[sys.argv[1]]()
