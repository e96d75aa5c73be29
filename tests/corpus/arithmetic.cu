// Arithmetic for which the compiler calls helpers of its own, or uses the units that have no fixed latency.
#include "corpus.cuh"

// Random bits are numbers of every size. Every fourth is made denormal, which takes the helpers' slow paths.
KERNEL(float_division) {
  const unsigned bits = in[THREAD] & (LANE % 4 ? 0x7effffff : 0x007fffff);
  const float quotient = __uint_as_float(bits) / __uint_as_float(in[THREAD + 64] & 0xbfffffff);
  out[THREAD] += __float_as_uint(quotient);
}

KERNEL(float_root) {
  const float x = __uint_as_float(in[THREAD] & (LANE % 4 ? 0x3fffffff : 0x007fffff));
  out[THREAD] += __float_as_uint(fmaf(sqrtf(x), 1.5F, x));
}

KERNEL(double_division) {
  const double x = __hiloint2double(in[THREAD] & (LANE % 4 ? 0x3fffffff : 0x000fffff), in[THREAD + 64]);
  const double quotient = x / (static_cast<int>(in[THREAD + 128]) + 0.5);
  out[THREAD] += __double2hiint(quotient) ^ __double2loint(quotient);
}

KERNEL(double_loop) {
  double sum = 0.25;
  const float step = in[THREAD] >> 12;
#pragma unroll 1
  for (unsigned k = 0; k <= (in[THREAD] & 3); ++k) sum = __fma_rn(sum, 1.0625, step);
  out[THREAD] += static_cast<unsigned>(sum) + __double2loint(sum);
}

KERNEL(wide_division) {
  const unsigned long long wide = static_cast<unsigned long long>(in[THREAD] & 1 ? in[THREAD] : 0) << 32 | in[n];
  out[THREAD] += wide / (in[THREAD + 64] >> 12 | 1);
}

KERNEL(run_of_special_functions) {
  const float x = __uint_as_float(in[THREAD] >> 9 | 0x3f800000);
  float a, b, c, d;
  asm("ex2.approx.ftz.f32 %0, %4; lg2.approx.ftz.f32 %1, %4; rsqrt.approx.ftz.f32 %2, %4; rcp.approx.ftz.f32 %3, %4;"
      : "=&f"(a), "=&f"(b), "=&f"(c), "=&f"(d)
      : "f"(x));
  out[THREAD] += (__float_as_uint(d) ^ __float_as_uint(c) ^ __float_as_uint(b)) + __float_as_uint(a);
}
