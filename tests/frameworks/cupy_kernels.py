#!/usr/bin/env python3
"""Kernels that CuPy compiles at run time: two with one name, and one of its own."""

import cupy
import numpy

SOURCE = 'extern "C" __global__ void twin(int* data) { data[threadIdx.x] = data[threadIdx.x] * FACTOR + 1; }'

if __name__ == "__main__":
    data = cupy.asarray(numpy.arange(32, dtype=numpy.int32))
    for factor in (3, 5):
        cupy.RawKernel(SOURCE, "twin", options=(f"-DFACTOR={factor}", "-lineinfo"))((1,), (32,), (data,))
    print((data * data).get().tolist())
