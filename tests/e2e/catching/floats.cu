// Planted NaNs and infinities. `x` is 0, 1, 2 and so on, and one thread goes wrong.

#define KERNEL(name, type) extern "C" __global__ void name(const type* x, type* out, type k)

KERNEL(overflow, float) {
  const float big = threadIdx.x == 21 ? k : 1.0F;
  out[threadIdx.x] = x[threadIdx.x] * big;  // @overflow
}

KERNEL(divide, float) {
  const float below = x[threadIdx.x] - k;
  out[threadIdx.x] = x[threadIdx.x] / below;  // @divide
}

KERNEL(reciprocal, float) {
  const float below = x[threadIdx.x] - k;
  out[threadIdx.x] = 1.0F / below;  // @reciprocal
}

// The thread before it takes the root of zero, which is fine though its first approximation is infinite.
KERNEL(root, float) {
  const float rest = k - x[threadIdx.x];
  out[threadIdx.x] = sqrtf(rest);  // @root
}

KERNEL(logarithm, float) {
  const float distance = fabsf(x[threadIdx.x] - k);
  out[threadIdx.x] = logf(distance);  // @logarithm
}

KERNEL(exponential, float) {
  const float logit = threadIdx.x == 4 ? k : x[threadIdx.x];
  out[threadIdx.x] = expf(logit);  // @exponential
}

// A softmax of a row that is all masked.
KERNEL(masked, float) {
  const float score = threadIdx.x == 30 ? k : x[threadIdx.x];
  out[threadIdx.x] = score - k;  // @masked
}

KERNEL(double_divide, double) {
  const double below = x[threadIdx.x] - k;
  out[threadIdx.x] = x[threadIdx.x] / below;  // @double_divide
}

KERNEL(double_root, double) {
  const double rest = k - x[threadIdx.x];
  out[threadIdx.x] = sqrt(rest);  // @double_root
}

KERNEL(double_exponential, double) {
  const double power = threadIdx.x == 8 ? k : -40 * x[threadIdx.x];
  out[threadIdx.x] = exp(power);  // @double_exponential
}

KERNEL(narrow, double) {
  const double wide = threadIdx.x == 17 ? k : x[threadIdx.x];
  out[threadIdx.x] = static_cast<float>(wide);  // @narrow
}

// Not a bug: every result is finite, or was an infinity or a NaN before.
extern "C" __global__ void harmless(const float* x, float* out, float infinity, float tiny, float nan) {
  const float mine = x[threadIdx.x];
  const double wide = mine;
  const float sum = sqrtf(mine) + mine / infinity + tiny * mine / tiny + logf(mine + 1) + expf(-10 * mine);
  const double more = sqrt(wide) + wide / static_cast<double>(infinity) + exp(-100 * wide);
  out[threadIdx.x] = sum + static_cast<float>(more) + static_cast<int>(mine) / (1 + threadIdx.x);
  out[32 + threadIdx.x] = mine + infinity;
  out[64 + threadIdx.x] = mine * nan;
}

// Each of these can make an infinity where `catch nan` does not look.
#define NARROWING(name, type, instruction, constraint)                                 \
  extern "C" __global__ void name(const type* x, unsigned short* out) {                \
    asm(instruction " %0, %1;" : "=h"(out[threadIdx.x]) : constraint(x[threadIdx.x])); \
  }
NARROWING(float_to_half, float, "cvt.rn.f16.f32", "f")
NARROWING(double_to_half, double, "cvt.rn.f16.f64", "d")
NARROWING(int_to_half, int, "cvt.rn.f16.s32", "r")

KERNEL(elsewhere, float) { atomicAdd(out + threadIdx.x, __fdiv_ru(x[threadIdx.x], k)); }

// `k` is the largest float. Only the operations that round away from zero make an infinity of it.
KERNEL(directed, float) {
  const float big = threadIdx.x == 21 ? k : 0.0F, more = x[threadIdx.x];
  out[threadIdx.x] = __fadd_rd(big, more);
  out[32 + threadIdx.x] = __fmul_ru(-big, more);
  out[64 + threadIdx.x] = __fmul_rz(big, more);
  out[96 + threadIdx.x] = __fadd_ru(big, more);
  out[128 + threadIdx.x] = __double2float_rd(-1.00000001 * out[threadIdx.x]);
  out[160 + threadIdx.x] = __double2float_rz(__dadd_ru(threadIdx.x == 3 ? 0x1.fffffffffffffp1023 : 0.0, more));
}
