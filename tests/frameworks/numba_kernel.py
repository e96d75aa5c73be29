"""A kernel and a device function of Numba, compiled for debugging."""

import math

import numpy
from numba import cuda


@cuda.jit(device=True, debug=True, opt=False)
def weight(d):
    return math.sin(d)


@cuda.jit(debug=True, opt=False)
def smooth(a, out):
    i = cuda.grid(1)
    total = 0.0
    for j in range(3):
        total += weight(a[i, j])  # @summed
    out[i] = total


rows, sums = cuda.to_device(numpy.arange(96, dtype=numpy.float32).reshape(32, 3)), cuda.device_array(32, numpy.float32)
smooth[1, 32](rows, sums)  # @launch
print("sums", sums.copy_to_host()[:3].tolist())
