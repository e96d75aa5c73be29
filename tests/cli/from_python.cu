// A line table that names a Python file, as Triton's and Numba's do.
#line 1 "kernels.py"
extern "C" __global__ void from_python(int* out) { *out = 1; }
