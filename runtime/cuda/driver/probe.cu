// Built with -G, where a function pointer is the function's address. See function_address() in own_kernels.h.

extern "C" __device__ __noinline__ int probe_function(int value) { return value + 1; }

extern "C" {
__device__ int (*probe_pointer)(int) = probe_function;
}

extern "C" __global__ void probe_user(int* value) { *value = probe_pointer(*value); }
